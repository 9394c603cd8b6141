#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/core/dtype.h"

namespace tally {

/// Tensors that all ranks sum, or that each of them takes from one, in place.
struct Collective {
  static constexpr int kSummed = -1;
  struct Piece {
    void* data;
    int64_t count;
    /// The rank that it comes from, or kSummed.
    int root = kSummed;
  };

  DType dtype;
  std::vector<Piece> pieces;
};

/// The processes that train together, as seen from one. All of them make the same calls in the same order,
/// one thread at a time. This class itself is a process that is alone.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  virtual ~Ranks() = default;

  static Ranks& alone();

  int rank = 0, size = 1;
  bool is_first() const { return rank == 0; }

  virtual std::string library() const { return "none"; }
  virtual void sum(std::span<double> /*values*/) {}
  /// Everyone's, in the order of the ranks.
  virtual std::vector<std::string> gather(const std::string& own) { return {own}; }
  virtual void broadcast(std::string& /*bytes*/, int /*root*/) {}
  /// On host memory. Calls `pause` whenever it has to wait.
  virtual void run(const Collective& /*collective*/, const std::function<void()>& /*pause*/) {}

  /// For a rank that has failed: whether all the others do too within a moment. If not, call `abort`.
  virtual bool all_have_failed() { return true; }
  /// Ends every rank.
  [[noreturn]] virtual void abort(int status);

  void wait_for_all();

  /// This rank's even share of `count` things, in order.
  struct Share {
    int64_t first, end;
    int64_t size() const { return end - first; }
  };
  Share share_of(int64_t count) const { return {count * rank / size, count * (rank + 1) / size}; }
  /// Everyone's items, end to end.
  std::vector<std::string> join(const std::vector<std::string>& own);
};

/// Joins the other processes that mpirun or srun has started. Loads the MPI module, so it takes a moment.
std::unique_ptr<Ranks> join_ranks();

/// The MPI module has a static one.
struct RegisterRanks {
  explicit RegisterRanks(std::unique_ptr<Ranks> (*join)());
};

}  // namespace tally
