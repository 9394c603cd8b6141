#pragma once

#include "engine/runtime/runtime.h"

namespace tally {

/// A point at which a graph's run stops, so that the host can act on what it has computed so far.
struct Pause {
  /// The run stops once this output is ready. When empty, it stops before anything is exchanged or updated.
  std::string output;
  /// This input and those recorded after it are not taken until the run goes on. Empty if there are none.
  std::string next_input;
};

/// One graph that runs in stages, with the host's work between them: a game's moves, say. It is planned as a
/// whole, so what one stage leaves for a later one, such as activations for the backward pass, is neither
/// copied nor computed again. No other Program of the Runtime may run between two stages.
class StagedProgram {
 public:
  StagedProgram(Runtime& runtime, const Graph& graph, const std::vector<Pause>& pauses);

  /// All stages as one, for the memory and the operations that they take.
  Program& whole() const { return *whole_; }
  /// One more than there are pauses. The last has all the outputs, and each other one its pause's.
  const std::vector<std::unique_ptr<Program>>& stages() const { return stages_; }

 private:
  std::unique_ptr<Program> whole_;
  std::vector<std::unique_ptr<Program>> stages_;
};

}  // namespace tally
