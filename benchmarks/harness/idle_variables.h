#pragma once

#include "engine/runtime/runtime.h"

namespace tally {

/// A training Program, with the variables that stay in memory for the others while it runs: the state of a
/// second optimizer, say.
struct ProgramAmongOthers {
  const Program* program;
  std::vector<Allocation> idle_variables;

  /// As the Runtime's, but with those variables.
  MemoryLedger ledger(const Runtime& runtime) const;
  int64_t bytes_to_reserve(const Runtime& runtime) const;
};

std::vector<ProgramAmongOthers> with_idle_variables(const std::vector<Program*>& programs);

}  // namespace tally
