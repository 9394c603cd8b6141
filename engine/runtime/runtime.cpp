#include "engine/runtime/runtime.h"

#include <algorithm>

#include "engine/ops/collectives.h"
#include "engine/ops/leaves.h"

namespace tally {

Runtime::Runtime(Device& device, RuntimeOptions options)
    : device_(device),
      options_(std::move(options)),
      tuner_(device, options_.precision, options_.tuning),
      arena_(device) {
  require<UsageError>(options_.precision != Precision::tf32 || !device.info().is_host,
                      "tf32 needs a GPU; on the CPU use fp32 or bf16");
  const std::vector<std::string> passes = optional_passes();
  for (const std::string& name : options_.passes_off) {
    if (!std::ranges::contains(passes, name)) fail_unknown("pass", name, passes);
  }
  if (!options_.optimize) options_.passes_off.insert(passes.begin(), passes.end());
}

Plan Runtime::plan(const Graph& graph, const Recomputation& recomputation) {
  const KernelContext context{device_, options_.precision};
  const PassTarget target{
      .traits = device_.info().traits,
      .has_kernel =
          [&](const Node& node) { return is_collective(node) || !variants_for(node, context).empty(); },
      .frozen_weights = options_.frozen_weights,
      .recomputation = recomputation,
      .replication = options_.replication,
      .buckets = &buckets_};
  const auto workspace_bytes = [&](const Node& node) {
    const auto [budget, is_new] = workspaces_.try_emplace(node.signature());
    if (!is_new) return budget->second;
    for (const Variant* variant : variants_for(node, context)) {
      budget->second = std::max(budget->second, variant->workspace_bytes(node, context));
    }
    return budget->second;
  };
  Graph optimized = run_passes(graph, target, options_.passes_off);
  if (options_.frozen_weights) optimized = frozen_.hoist(optimized);
  const bool lanes = target.traits.has_lanes && !options_.passes_off.contains(kLanesPass);
  return make_plan(std::move(optimized), {options_.optimize, options_.debug_plan, workspace_bytes, lanes});
}

Plan Runtime::plan_within_limit(const Graph& graph) {
  constexpr int kHalvings = 3;
  const auto fits = [&](const Plan& one) { return one.arena_bytes <= options_.arena_limit; };
  Plan best = plan(graph, {});
  // More blocks make each smaller, but keep more inputs, and leave less of the last block uncomputed.
  int blocks = 0;
  for (const int count : {3, 6, 12, 24}) {
    if (fits(best)) break;
    Plan candidate = plan(graph, {count});
    if (candidate.arena_bytes >= best.arena_bytes) continue;
    best = std::move(candidate);
    blocks = count;
  }
  if (blocks == 0 || !fits(best)) return best;

  double too_little = 0;
  double enough = 1;
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double share = (too_little + enough) / 2;
    Plan candidate = plan(graph, {blocks, share});
    (fits(candidate) ? enough : too_little) = share;
    if (fits(candidate)) best = std::move(candidate);
  }
  return best;
}

std::unique_ptr<Program> Runtime::compile(const Graph& graph) {
  Plan planned = plan_within_limit(graph);
  arena_.make_room_for(planned);
  double model_flops = 0;
  for (const Node* node : graph.live_nodes()) model_flops += node->flops() * node->origin.textbook_ratio;
  return std::make_unique<Program>(*this, std::move(planned), model_flops);
}

std::set<Variable*> variables_of(const Program& program) {
  std::set<Variable*> variables;
  for (const Node* node : program.plan().graph.live_nodes()) {
    if (node->is(kVariable)) variables.insert(node->as<VariableAttributes>().variable);
  }
  return variables;
}

std::vector<Allocation> Runtime::resident(const Program& program, std::span<Program* const> others) const {
  std::set<Variable*> variables = variables_of(program);
  for (const Program* other : others) variables.merge(variables_of(*other));
  std::vector<Allocation> allocations{{arena_.slot_bytes(), Space::device, Category::input, "input"}};
  for (const Variable* variable : variables) {
    allocations.push_back({variable->type.bytes(), Space::device, variable->category, variable->layer()});
  }
  return allocations;
}

MemoryLedger Runtime::ledger(const Program& program, std::span<Program* const> others) const {
  return make_ledger(program.plan().blocks, resident(program, others));
}

int64_t Runtime::bytes_to_reserve(const Program& program, std::span<Program* const> others) const {
  int64_t bytes = arena_bytes();
  for (const Allocation& allocation : resident(program, others))
    bytes += round_up(allocation.bytes, kBlockAlignment);
  return bytes;
}

}  // namespace tally
