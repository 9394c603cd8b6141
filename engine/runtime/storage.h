#pragma once

#include "engine/runtime/plan.h"

namespace tally {

/// Which block, or which variable, holds each tensor of a graph while its plan is made.
class Storage {
 public:
  explicit Storage(const Graph& graph) : places_(graph.tensor_count()) {}

  std::vector<Block> blocks;

  /// Adds a block in a group of its own, and gives its index.
  int add_block(Block block);
  void hold(const Tensor& x, int block) { places_[x.id()] = {nullptr, block, 0}; }
  void hold(const Tensor& x, Variable* variable) { places_[x.id()] = {variable, 0, 0}; }
  /// Makes `view` the bytes of `x` from `offset` on.
  void hold_within(const Tensor& view, const Tensor& x, int64_t offset);

  /// Moves a block to `offset` in the group of another.
  void join(int block, int other, int64_t offset);
  /// Ties the parts' blocks together so that they lie end to end. False, with nothing changed, if they
  /// cannot.
  bool try_lay_end_to_end(const Tensors& parts);

  /// Those that hold some of the tensor's bytes.
  std::vector<int> blocks_under(const Tensor& x) const;
  /// Within the tensor's group until the blocks are packed, within the arena afterwards.
  Location location(const Tensor& x) const;

 private:
  struct Place {
    Variable* variable;
    int block;
    int64_t offset;
  };

  std::vector<Place> places_;
  /// The blocks of each group.
  std::vector<std::vector<int>> members_;
};

}  // namespace tally
