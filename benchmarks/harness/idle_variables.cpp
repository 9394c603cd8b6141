#include "benchmarks/harness/idle_variables.h"

#include <set>

#include "engine/ops/leaves.h"

namespace tally {
namespace {

std::set<const Variable*> variables_of(const Program& program) {
  std::set<const Variable*> variables;
  for (const Node* node : program.plan().graph.live_nodes()) {
    if (node->is(kVariable)) variables.insert(node->as<VariableAttributes>().variable);
  }
  return variables;
}

}  // namespace

MemoryLedger ProgramAmongOthers::ledger(const Runtime& runtime) const {
  MemoryLedger ledger = runtime.ledger(*program);
  for (const Allocation& idle : idle_variables) {
    const auto category = static_cast<size_t>(idle.category);
    ledger.peak_bytes += idle.bytes;
    ledger.at_peak.at(category) += idle.bytes;
    ledger.at_peak_by_layer[idle.layer] += idle.bytes;
    for (BytesByCategory& moment : ledger.timeline) moment.at(category) += idle.bytes;
  }
  return ledger;
}

int64_t ProgramAmongOthers::bytes_to_reserve(const Runtime& runtime) const {
  int64_t bytes = runtime.bytes_to_reserve(*program);
  for (const Allocation& idle : idle_variables) bytes += round_up(idle.bytes, kBlockAlignment);
  return bytes;
}

std::vector<ProgramAmongOthers> with_idle_variables(const std::vector<Program*>& programs) {
  std::set<const Variable*> all;
  for (const Program* program : programs) all.merge(variables_of(*program));
  std::vector<ProgramAmongOthers> result;
  for (const Program* program : programs) {
    const std::set<const Variable*> used = variables_of(*program);
    std::vector<Allocation>& idle = result.emplace_back(program).idle_variables;
    for (const Variable* variable : all) {
      if (used.contains(variable)) continue;
      idle.push_back({variable->type.bytes(), Space::device, variable->category, variable->layer()});
    }
  }
  return result;
}

}  // namespace tally
