#include "engine/runtime/runtime.h"

#include <algorithm>

#include "engine/ops/leaves.h"
#include "engine/passes/passes.h"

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
    if (std::ranges::count(passes, name) == 0) fail_unknown("pass", name, passes);
  }
  if (!options_.optimize) options_.passes_off.insert(passes.begin(), passes.end());
}

std::unique_ptr<Program> Runtime::compile(const Graph& graph) {
  const KernelContext context{device_, options_.precision};
  const PassTarget target{device_.info().traits,
                          [&](const Node& node) { return !variants_for(node, context).empty(); }};

  // The budget is the most that any variant wants, so the plan holds whatever tuning chooses.
  std::map<std::string, int64_t> budgets;
  const auto workspace_bytes = [&](const Node& node) {
    const auto [budget, is_new] = budgets.try_emplace(node.signature());
    if (!is_new) return budget->second;
    for (const Variant* variant : variants_for(node, context)) {
      budget->second = std::max(budget->second, variant->workspace_bytes(node, context));
    }
    return budget->second;
  };

  Plan plan = make_plan(run_passes(graph, target, options_.passes_off),
                        {options_.optimize, options_.debug_plan, workspace_bytes});
  arena_.make_room_for(plan);
  double model_flops = 0;
  for (const Node* node : graph.live_nodes()) model_flops += node->flops() * node->origin.textbook_ratio;
  return std::make_unique<Program>(*this, std::move(plan), model_flops);
}

std::vector<Allocation> Runtime::resident(const Program& program) const {
  std::vector<Allocation> allocations{{arena_.slot_bytes(), Space::device, Category::input, "input"}};
  for (const Node* node : program.plan().graph.live_nodes()) {
    if (!node->is(kVariable)) continue;
    const Variable& variable = *node->as<VariableAttributes>().variable;
    allocations.push_back({variable.type.bytes(), Space::device, variable.category, variable.layer()});
  }
  return allocations;
}

MemoryLedger Runtime::ledger(const Program& program) const {
  return make_ledger(program.plan().blocks, resident(program));
}

int64_t Runtime::bytes_to_reserve(const Program& program) const {
  int64_t bytes = arena_.planned_bytes();
  for (const Allocation& allocation : resident(program)) bytes += round_up(allocation.bytes, kBlockAlignment);
  return bytes;
}

}  // namespace tally
