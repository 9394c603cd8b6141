#include "engine/runtime/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/core/random.h"
#include "engine/core/stopwatch.h"
#include "engine/graph/rewrite.h"
#include "engine/ops/convolution.h"

namespace tally {
namespace {

constexpr int64_t kGuardBytes = kBlockAlignment;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

HostTensor sample_period(const TensorType& type, std::optional<ValueRange> range, Random random) {
  // Tuning a model would otherwise spend most of its time here. A prime, so that no tile sees a pattern.
  constexpr int64_t kPeriod = 262'139;
  // Integers without a range, and all with an empty one, are flags: mostly set, as masks are.
  const auto [low, high] = range.value_or(ValueRange{-1, 1});
  const bool flags = range ? low == high : !is_floating(type.dtype);
  std::vector<double> values(std::min(type.count(), kPeriod));
  for (size_t at = 0; at < values.size(); ++at) {
    const double uniform = random.uniform(at);
    values[at] = flags ? static_cast<double>(uniform > 0.2) : low + (high - low) * uniform;
  }
  return {{type.dtype, {std::ssize(values)}}, values};
}

std::vector<HostTensor> sample_periods(const Node& node, uint64_t seed) {
  std::vector<HostTensor> periods;
  periods.reserve(node.inputs.size());
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const auto range = node.op->input_range != nullptr ? node.op->input_range(node, input) : std::nullopt;
    periods.push_back(sample_period(node.inputs[input].type(), range, Random(seed).fork(input)));
  }
  return periods;
}

std::vector<HostTensor> repeated_as_inputs(const Node& node, const std::vector<HostTensor>& periods) {
  std::vector<HostTensor> inputs;
  inputs.reserve(periods.size());
  for (const HostTensor& period : periods) {
    auto& bytes = inputs.emplace_back(node.inputs[inputs.size()].type()).bytes;
    for (size_t at = 0; at < bytes.size(); at += period.bytes.size())
      std::copy_n(period.bytes.begin(), std::min(period.bytes.size(), bytes.size() - at), &bytes[at]);
  }
  return inputs;
}

class Discrepancy {
 public:
  void add(std::span<const double> actual, std::span<const double> expected) {
    double difference = difference_;
    double magnitude = magnitude_;
    for (size_t at = 0; at < actual.size(); ++at) {
      const double apart = std::abs(actual[at] - expected[at]);
      difference = std::max(difference, std::isnan(apart) ? kInfinity : apart);
      magnitude = std::max(magnitude, std::abs(expected[at]));
    }
    difference_ = difference;
    magnitude_ = magnitude;
  }
  double relative() const { return std::isinf(difference_) ? kInfinity : difference_ / magnitude_; }

 private:
  double difference_ = 0, magnitude_ = std::numeric_limits<double>::min();
};

}  // namespace

bool is_poisoned(Device& device, const std::byte* address, int64_t bytes) {
  std::vector<uint8_t> copy(bytes);
  device.copy(copy.data(), address, bytes);
  device.synchronize();
  return std::ranges::count(copy, kPoison) == bytes;
}

std::vector<HostTensor> sample_inputs(const Node& node, uint64_t seed) {
  return repeated_as_inputs(node, sample_periods(node, seed));
}

double relative_error(std::span<const double> actual, std::span<const double> expected) {
  if (actual.size() != expected.size()) return kInfinity;
  Discrepancy found;
  found.add(actual, expected);
  return found.relative();
}

double relative_error(const HostTensor& actual, const HostTensor& expected) {
  // A stretch at a time: whole activations in float64 would take longer than the kernels being tuned.
  constexpr int64_t kStretch = 4096;
  if (actual.type != expected.type) return kInfinity;
  Discrepancy found;
  const int64_t count = actual.type.count();
  for (int64_t at = 0; at < count; at += kStretch) {
    const auto stretch = [&](const HostTensor& tensor) {
      return decode(&tensor.bytes[at * size_of(tensor.type.dtype)], tensor.type.dtype,
                    std::min(kStretch, count - at));
    };
    found.add(stretch(actual), stretch(expected));
  }
  return found.relative();
}

double error_tolerance(const Node& node, Precision precision) {
  // Three roundings of bf16's 8 bits or tf32's 11; for fp32, a long sum's worth of its 24.
  const bool narrow = std::ranges::contains(node.inputs, DType::bf16, &Tensor::dtype) ||
                      std::ranges::contains(node.types, DType::bf16, &TensorType::dtype);
  if (narrow) return 3 * 0x1p-8;
  if (precision == Precision::tf32) return 3 * 0x1p-11;
  // A filter's gradient sums millions of products, and rounding errors grow with the root of their number.
  constexpr double kLongSumFlops = 1 << 17;
  const bool is_filter_gradient = node.is(kConvolutionFilterGrad);
  const double flops = is_filter_gradient ? node.flops() / static_cast<double>(node.types[0].count()) : 0;
  return 1e-5 * std::sqrt(std::max(flops / kLongSumFlops, 1.0));
}

Trial::Trial(const Node& node, const KernelContext& context, uint64_t seed)
    : node_(node), device_(context.device), periods_(sample_periods(node, seed)) {
  for (const Tensor& input : node.inputs) operands_.inputs.push_back(allocate_guarded(input.type().bytes()));
  for (const TensorType& type : node.types) operands_.outputs.push_back(allocate_guarded(type.bytes()));
  int64_t workspace = 0;
  for (const Variant* variant : variants_for(node, context)) {
    workspace = std::max(workspace, variant->workspace_bytes(node, context));
  }
  operands_.workspace = allocate_guarded(workspace);
  // As in a step, where weights are ready early and the rest may be fresh from the launch before.
  const std::vector<bool> independent = find_input_independent(*node.graph);
  for (const Tensor& input : node.inputs) operands_.settled.push_back(independent[input.node().id]);
  upload_inputs();
}

std::byte* Trial::allocate_guarded(int64_t bytes) {
  Buffer buffer =
      device_.allocator().allocate({bytes + 2 * kGuardBytes, Space::device, Category::workspace, "trial"});
  device_.fill(buffer.get(), kPoison, bytes + 2 * kGuardBytes);
  return buffers_.emplace_back(std::move(buffer), bytes).first.get() + kGuardBytes;
}

std::vector<HostTensor> Trial::inputs() const { return repeated_as_inputs(node_, periods_); }

void Trial::upload_inputs() {
  for (size_t input = 0; input < periods_.size(); ++input) {
    auto* start = operands_.input<std::byte>(input);
    const int64_t bytes = node_.inputs[input].type().bytes();
    device_.copy(start, periods_[input].bytes.data(), periods_[input].type.bytes());
    for (int64_t filled = periods_[input].type.bytes(); filled < bytes; filled *= 2)
      device_.copy(start + filled, start, std::min(filled, bytes - filled));
  }
  device_.synchronize();
}

HostTensor Trial::download(const void* address, const TensorType& type, int64_t most_stretches) {
  constexpr int64_t kStretch = 1 << 14;
  const bool is_whole = ceil_div(type.count(), kStretch) <= most_stretches;
  const int64_t stretches = is_whole ? 1 : most_stretches;
  HostTensor values(is_whole ? type : TensorType{type.dtype, {stretches, kStretch}});
  const int64_t bytes = values.type.bytes() / stretches;
  for (int64_t stretch = 0; stretch < stretches; ++stretch) {
    const int64_t first = is_whole ? 0 : (type.count() - kStretch) * stretch / (stretches - 1);
    device_.copy(values.bytes.data() + stretch * bytes,
                 static_cast<const std::byte*>(address) + first * size_of(type.dtype), bytes);
  }
  device_.synchronize();
  return values;
}

std::vector<HostTensor> Trial::run(const Launch& launch, bool in_place) {
  return run(launch, in_place, std::numeric_limits<int64_t>::max());
}

std::vector<HostTensor> Trial::spot_check(const Launch& launch) {
  constexpr int64_t kStretches = 16;
  return run(launch, false, kStretches);
}

std::vector<HostTensor> Trial::run(const Launch& launch, bool in_place, int64_t most_stretches) {
  for (const auto& [buffer, bytes] : buffers_) device_.fill(buffer.get(), kPoison, bytes + 2 * kGuardBytes);
  upload_inputs();
  Operands operands = operands_;
  if (in_place) operands.outputs[0] = operands.inputs.at(node_.op->reusable_input(node_).value_or(-1));
  launch(operands);

  std::vector<HostTensor> results;
  results.reserve(node_.types.size());
  for (size_t output = 0; output < node_.types.size(); ++output)
    results.push_back(download(operands.outputs[output], node_.types[output], most_stretches));
  for (const int input : node_.updated_inputs())
    results.push_back(download(operands.inputs[input], node_.inputs[input].type(), most_stretches));
  for (const auto& [buffer, bytes] : buffers_) {
    require(is_poisoned(device_, buffer.get(), kGuardBytes) &&
                is_poisoned(device_, buffer.get() + kGuardBytes + bytes, kGuardBytes),
            "the kernel wrote outside its tensors");
  }
  return results;
}

std::unique_ptr<Replay> Trial::capture(const Launch& launch, int repeats) {
  return device_.capture(std::vector(repeats, BoundLaunch{launch, operands_, std::string(node_.op->name)}));
}

double Trial::time(const Launch& launch, double give_up_seconds) {
  // A GPU's times are steadier, and each repeat has to be captured.
  const bool is_host = device_.info().is_host;
  const double round_seconds = is_host ? 1e-3 : 4e-4;
  const int most_repeats = is_host ? 50 : 16;
  constexpr double kBudgetSeconds = 0.02;
  constexpr int kMostRounds = 5;
  const auto seconds_of = [&](Replay& replay) {
    const Stopwatch watch;
    replay.enqueue();
    device_.synchronize();
    return watch.seconds();
  };

  const std::unique_ptr<Replay> once = capture(launch, 1);
  // A GPU's graph is uploaded in its first run.
  double best = is_host ? seconds_of(*once) : std::min(seconds_of(*once), seconds_of(*once));
  if (best > round_seconds && best > give_up_seconds) return best;
  const int repeats = std::clamp(static_cast<int>(round_seconds / best), 1, most_repeats);
  const std::unique_ptr<Replay> replay = capture(launch, repeats);
  const Stopwatch spent;
  for (int round = 0; round < kMostRounds && spent.seconds() < kBudgetSeconds; ++round) {
    best = std::min(best, seconds_of(*replay) / repeats);
  }
  return best;
}

}  // namespace tally
