#include "engine/runtime/tuner.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <set>
#include <sstream>

#include "engine/core/files.h"
#include "engine/core/random.h"
#include "engine/runtime/jury.h"

namespace tally {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

void require_usable(const std::string& op, const std::string& name, const std::string& backend,
                    bool deterministic) {
  std::set<std::string> ops;
  std::set<std::string> names;
  for (const Variant& variant : all_variants()) {
    if (variant.backend != backend) continue;
    ops.emplace(variant.op->name);
    if (variant.op->name != op) continue;
    names.insert(variant.name);
    require<UsageError>(!deterministic || variant.deterministic || variant.name != name,
                        "{} variant '{}' sums in no fixed order, so a deterministic run cannot use it", op,
                        name);
  }
  if (!ops.contains(op)) fail_unknown("op", op, {ops.begin(), ops.end()});
  if (!names.contains(name)) fail_unknown(op + " variant", name, {names.begin(), names.end()});
}

}  // namespace

Tuner::Tuner(Device& device, Precision precision, TuningOptions options)
    : context_{device, precision},
      options_(std::move(options)),
      cache_file_(cache_directory() /
                  fmt::format("timings-{:016x}.txt", stable_hash(device.info().fingerprint()))) {
  for (const auto& [op, name] : options_.pinned) {
    require_usable(op, name, device.info().backend, options_.deterministic);
  }
  for (const auto& [op, name] : options_.excluded) require_usable(op, name, device.info().backend, false);
  // A damaged line only means that its kernel is timed again.
  std::ifstream cache(cache_file_);
  for (std::string line; std::getline(cache, line);) {
    uint64_t key = 0;
    double seconds = 0;
    char end = 0;
    if (std::istringstream(line) >> key >> seconds >> end && end == ';' && seconds > 0)
      seconds_[key] = seconds;
  }
}

const Kernel& Tuner::kernel_for(const Node& node) {
  std::string signature = node.signature();
  if (const auto known = kernels_.find(signature); known != kernels_.end()) return known->second;
  return kernels_.emplace(std::move(signature), choose(node)).first->second;
}

std::string Tuner::choices() const {
  std::map<uint64_t, std::pair<std::string, int>> all(adopted_.begin(), adopted_.end());
  for (const auto& [signature, kernel] : kernels_)
    all[stable_hash(signature)] = {kernel.variant->name, kernel.configuration};
  std::string text;
  for (const auto& [key, choice] : all) text += fmt::format("{} {} {}\n", key, choice.second, choice.first);
  return text;
}

void Tuner::adopt(const std::string& choices) {
  std::istringstream lines(choices);
  uint64_t key = 0;
  int configuration = 0;
  for (std::string name; std::getline(lines >> key >> configuration >> std::ws, name);)
    adopted_[key] = {name, configuration};
}

bool Tuner::is_pinned(const Variant& variant) const {
  const auto pin = options_.pinned.find(std::string(variant.op->name));
  return pin != options_.pinned.end() && pin->second == variant.name;
}

Kernel Tuner::choose(const Node& node) {
  const std::vector<const Variant*> variants = candidates(node);
  if (is_pinned(*variants[0])) return fastest(node, variants);
  if (options_.deterministic) return prepare(node, variants.back(), 0);
  if (const auto choice = adopted_.find(stable_hash(node.signature())); choice != adopted_.end()) {
    const auto& [name, configuration] = choice->second;
    const auto variant = std::ranges::find(variants, name, &Variant::name);
    if (variant != variants.end() && configuration >= 0 &&
        configuration < (*variant)->configuration_count(node, context_))
      return prepare(node, *variant, configuration);
  }
  const bool no_choice = variants.size() == 1 && variants[0]->configuration_count(node, context_) == 1;
  return no_choice ? prepare(node, variants[0], 0) : fastest(node, variants);
}

std::vector<const Variant*> Tuner::candidates(const Node& node) const {
  std::vector<const Variant*> variants = variants_for(node, context_);
  std::erase_if(variants, [&](const Variant* variant) {
    return (options_.deterministic && !variant->deterministic) ||
           options_.excluded.contains({std::string(node.op->name), variant->name});
  });
  require(!variants.empty(), "{} has no kernel for {}", context_.device.info().name, node.signature());
  const auto pinned =
      std::ranges::find_if(variants, [&](const Variant* variant) { return is_pinned(*variant); });
  return pinned != variants.end() ? std::vector{*pinned} : variants;
}

Kernel Tuner::prepare(const Node& node, const Variant* variant, int configuration) const {
  const KernelContext context{context_.device, context_.precision, configuration};
  return {variant, configuration, variant->prepare(node, context),
          variant->flops != nullptr ? variant->flops(node, context) : node.flops()};
}

Kernel Tuner::fastest(const Node& node, const std::vector<const Variant*>& variants) {
  std::optional<Jury> jury;
  Kernel best{};
  double best_seconds = kNever;

  const auto measure = [&](const Variant* variant, int configuration) {
    if (!jury) jury.emplace(node, context_, is_pinned(*variant));
    try {
      const Launch launch = prepare(node, variant, configuration).launch;
      jury->require_right(*variant, configuration, launch);
      return jury->trial().time(launch, 2 * best_seconds);
    } catch (const Error& error) {
      require(!is_pinned(*variant), "kernel '{}' is wrong for {}: {}", variant->name, node.signature(),
              error.what());
      fmt::print(stderr, "Leaving out kernel '{}' for {}: {}\n", variant->name, node.signature(),
                 error.what());
      return kNever;
    }
  };

  std::vector<const Variant*> in_turn = variants;
  std::ranges::stable_partition(in_turn, [](const Variant* variant) { return variant->rank != kLastResort; });
  for (const Variant* variant : in_turn) {
    if (variant->rank == kLastResort && best.variant != nullptr) break;
    const int configurations = options_.deterministic ? 1 : variant->configuration_count(node, context_);
    for (int configuration = 0; configuration < configurations; ++configuration) {
      const uint64_t key = stable_hash(fmt::format("{} {} {} {} {}", node.signature(), context_.precision,
                                                   variant->name, configuration, variant->source_hash));
      if (!seconds_.contains(key)) {
        seconds_[key] = measure(variant, configuration);
        if (!variant->source_hash.empty()) remember(key, seconds_[key]);
      }
      if (seconds_[key] < best_seconds) {
        best_seconds = seconds_[key];
        best = {variant, configuration, {}};
      }
    }
  }
  require(best.variant != nullptr, "no kernel gave the right result for {}", node.signature());
  return prepare(node, best.variant, best.configuration);
}

void Tuner::remember(uint64_t key, double seconds) {
  // A wrong kernel is not cached, so that each run reports it. One short append is safe beside other runs.
  if (std::isinf(seconds) || cache_file_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(cache_file_.parent_path(), ignored);
  if (!(std::ofstream(cache_file_, std::ios::app)
        << fmt::format("{} {:.4e} ;\n", key, seconds) << std::flush)) {
    fmt::print(stderr, "Cannot write {}, so every run will tune again; set TALLY_CACHE.\n",
               cache_file_.string());
    cache_file_.clear();
  }
}

}  // namespace tally
