#include "engine/runtime/program.h"

#include <algorithm>
#include <cstring>

#include "engine/ops/collectives.h"
#include "engine/runtime/lanes.h"
#include "engine/runtime/runtime.h"
#include "engine/runtime/trial.h"
#include "engine/runtime/variables.h"

namespace tally {
namespace {

/// A GPU that does little with each byte would wait for one thread's copies.
int staging_threads(const DeviceInfo& device, int64_t bytes, double flops) {
  constexpr double kFlopsWhileAByteIsCopied = 1e4;
  constexpr int64_t kBytesAThread = int64_t{512} << 10;
  if (device.is_host || flops > kFlopsWhileAByteIsCopied * static_cast<double>(bytes)) return 1;
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesAThread, 1, device.threads));
}

}  // namespace

std::pair<const std::byte*, const TensorType&> Run::staged(const std::string& name) const {
  const auto port = plan_->outputs.find(name);
  require(port != plan_->outputs.end(), "the program has no output '{}'", name);
  require(slot_->run == number_, "output '{}' is gone: later runs have taken its place", name);
  slot_->done->wait();
  return {slot_->staging.get() + plan_->input_bytes + port->second.staged_offset, port->second.type};
}

HostTensor Run::read(const std::string& name) const {
  const auto [address, type] = staged(name);
  HostTensor values(type);
  std::memcpy(values.bytes.data(), address, values.bytes.size());
  return values;
}

double Run::scalar(const std::string& name) const {
  const auto [address, type] = staged(name);
  require(type.dtype == DType::f32 && type.count() == 1, "output '{}' is {}, not one f32", name, type);
  return *reinterpret_cast<const float*>(address);
}

Program::Program(Runtime& runtime, Plan plan, double model_flops)
    : runtime_(runtime), plan_(std::move(plan)), flops_{model_flops, 0} {
  for (const PlannedLaunch& launch : plan_.launches) {
    nodes_.push_back(launch.node);
    flops_.executed += launch.node->flops();
  }
}

void Program::choose_kernels() {
  while (kernels_.size() < nodes_.size()) {
    const Node& node = *nodes_[kernels_.size()];
    kernels_.push_back(is_collective(node) ? &collectives_.emplace_back(collective_kernel(
                                                 node, runtime_.device(), runtime_.options().communicator))
                                           : &runtime_.tuner_.kernel_for(node));
    flops_.executed += kernels_.back()->flops - node.flops();
  }
}

std::byte* Program::address(const Location& location) {
  return (location.variable != nullptr ? address_of(runtime_.device(), *location.variable)
                                       : runtime_.arena_.base()) +
         location.offset;
}

std::vector<BoundLaunch> Program::bind() {
  std::vector<BoundLaunch> bound;
  for (size_t index = 0; index < nodes_.size(); ++index) {
    const PlannedLaunch& launch = plan_.launches[index];
    Operands operands{.workspace = address(launch.workspace)};
    for (const Location& input : launch.inputs) operands.inputs.push_back(address(input));
    for (const Location& output : launch.outputs) operands.outputs.push_back(address(output));
    bound.push_back({kernels_[index]->launch, std::move(operands),
                     fmt::format("{} {}", launch.node->origin.layer, launch.node->op->name)});
  }
  order_launches(plan_, bound);
  return bound;
}

void Program::prepare() {
  choose_kernels();
  runtime_.frozen_.compute(runtime_.device());
  runtime_.arena_.base();
  if (arena_generation_ == runtime_.arena_.generation()) return;
  segments_.emplace(runtime_.device(), nodes_, bind(), runtime_.options().replication.accumulation > 1);
  arena_generation_ = runtime_.arena_.generation();
}

void Program::stage_inputs(const HostTensors& inputs, std::byte* staging) const {
  for (const auto& [name, port] : plan_.inputs) {
    if (name == kShareInput || name == kCarriesInput) {
      const double value =
          name == kShareInput ? runtime_.part.share : static_cast<double>(!runtime_.part.is_first);
      encode({&value, 1}, DType::f32, staging + port.staged_offset);
      continue;
    }
    const auto given = inputs.find(name);
    require(given != inputs.end(), "the program needs an input '{}'", name);
    require(given->second.type == port.type, "input '{}' must be {}, not {}", name, port.type,
            given->second.type);
  }
  const int threads = staging_threads(runtime_.device().info(), plan_.input_bytes, flops_.executed);
#pragma omp parallel for num_threads(threads) if (threads > 1)
  for (int part = 0; part < threads; ++part) {
    for (const auto& [name, port] : plan_.inputs) {
      if (name == kShareInput || name == kCarriesInput) continue;
      const auto& bytes = inputs.at(name).bytes;
      const size_t begin = bytes.size() * part / threads;
      const size_t end = bytes.size() * (part + 1) / threads;
      std::copy_n(bytes.data() + begin, end - begin, staging + port.staged_offset + begin);
    }
  }
}

Run Program::run(const HostTensors& inputs) {
  prepare();
  Device& device = runtime_.device();
  Arena& arena = runtime_.arena_;
  Arena::Slot& slot = arena.next_slot();
  stage_inputs(inputs, slot.staging.get());

  const bool debug = runtime_.options().debug_plan;
  if (debug) device.fill(arena.base(), kPoison, plan_.arena_bytes);
  if (plan_.input_bytes > 0) {
    device.upload(arena.base() + plan_.input_offset, slot.staging.get(), slot.landing.get(),
                  plan_.input_bytes);
  }
  if (runtime_.profile != nullptr) {
    runtime_.profile->add_run(*this, segments_->profile(runtime_.part.is_last));
  } else {
    segments_->enqueue(runtime_.part.is_last);
  }
  for (const auto& [name, port] : plan_.outputs) {
    device.copy(slot.staging.get() + plan_.input_bytes + port.staged_offset, address(port.location),
                port.type.bytes());
  }
  if (debug) require_guards_intact();
  return {plan_, slot, arena.finish_run()};
}

void Program::require_guards_intact() {
  std::vector<Block> blocks = plan_.blocks;
  std::ranges::sort(blocks, {}, &Block::offset);
  blocks.push_back({.offset = plan_.arena_bytes});
  const Block* before = nullptr;
  for (const Block& block : blocks) {
    const int64_t gap = before != nullptr ? before->offset + before->bytes : 0;
    if (gap < block.offset &&
        !is_poisoned(runtime_.device(), runtime_.arena_.base() + gap, block.offset - gap)) {
      const Block& nearest = before != nullptr ? *before : block;
      fail("a kernel wrote outside its memory, next to that of {} in layer '{}'",
           nodes_.at(nearest.first)->signature(), nearest.layer);
    }
    before = &block;
  }
}

}  // namespace tally
