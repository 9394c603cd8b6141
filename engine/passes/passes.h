#pragma once

#include <set>
#include <string>

#include "engine/graph/device_traits.h"
#include "engine/graph/graph.h"
#include "engine/passes/replication.h"

namespace tally {

/// The forward pass is cut into blocks that keep equally much for the backward pass. The first `share` of
/// them keep only their inputs instead. The first layers hold the most memory for the least work.
struct Recomputation {
  int blocks = 0;
  double share = 1;
};

/// The device that a graph is being prepared for, and how it will run there.
struct PassTarget {
  DeviceTraits traits;
  std::function<bool(const Node&)> has_kernel;
  /// What is made from weights will be computed once, not in each run.
  bool frozen_weights = false;
  Recomputation recomputation;
  Replication replication;
  GradientBuckets* buckets = nullptr;
};

/// Removes repeated work, needless casts and products with one.
Graph simplify(const Graph& graph, const PassTarget& target);
/// Turns a sum of folded filters into the fold of their sum, whose terms can then merge.
Graph merge_filter_folds(const Graph& graph, const PassTarget& target);
/// Turns the per-step weight gradients of an unrolled loop into one op on all steps.
Graph merge_step_gradients(const Graph& graph, const PassTarget& target);
/// Turns a sum of products into one product of several terms.
Graph merge_products(const Graph& graph, const PassTarget& target);
/// Lets batch norms read their channels from within a split and write them into a concatenation, and updates
/// all running statistics at once.
Graph join_norms(const Graph& graph, const PassTarget& target);
/// A convolution takes in the bias, addend, ReLU or ReLU's gradient after it, and a filter's gradient its
/// cast.
Graph fuse_epilogues(const Graph& graph, const PassTarget& target);
/// Computes a cheap forward result again in the backward pass when its inputs are kept anyway.
Graph recompute(const Graph& graph, const PassTarget& target);
/// Does so for a layer norm's result, which is one multiplication away from what its own gradient keeps.
Graph recompute_layer_norms(const Graph& graph, const PassTarget& target);
/// Computes whole blocks of the forward pass again when the backward pass gets to them. Cuts where little
/// crosses.
Graph recompute_blocks(const Graph& graph, const PassTarget& target);
/// Weights each gradient by its share of the step, and sums it over runs and ranks before the update. A
/// bucket of gradients starts on its way as soon as it is complete.
Graph replicate(const Graph& graph, const PassTarget& target);
/// Adds scattered rows straight to the rest of their sum, as for an embedding that is used more than once.
Graph scatter_in_place(const Graph& graph, const PassTarget& target);
/// Expands or decomposes ops until each has a kernel.
Graph lower(const Graph& graph, const PassTarget& target);
/// Joins an LSTM cell, or its gradient, with the product before it.
Graph fuse_lstm_steps(const Graph& graph, const PassTarget& target);
/// Lets a sample norm's gradient take in the addition after it, and skip weight gradients that nothing reads.
Graph fuse_sample_norm_sums(const Graph& graph, const PassTarget& target);
/// Turns a convolution of an image's few colours into a 1x1 one of its patches, which tensor cores can take.
Graph unfold_thin_convolutions(const Graph& graph, const PassTarget& target);
/// Lets a convolution take a batch norm's sums over its result as that is written.
Graph fuse_norm_sums(const Graph& graph, const PassTarget& target);
/// Packs a weight once for all the small products that use it.
Graph pack_weights(const Graph& graph, const PassTarget& target);
Graph fuse_pointwise(const Graph& graph, const PassTarget& target);
/// Makes one launch of the like pointwise ops on many weights, such as their casts.
Graph batch_pointwise(const Graph& graph, const PassTarget& target);
/// Delays constants and weight casts until they are needed.
Graph order_for_memory(const Graph& graph, const PassTarget& target);
/// Cuts an update that needs no norm of all gradients into groups, in the order in which those are made. A
/// plan runs each group as soon as it can, which frees its gradients.
Graph split_updates(const Graph& graph, const PassTarget& target);

/// The planner's own step of spreading launches over lanes, which is switched off as a pass is.
inline constexpr const char* kLanesPass = "lanes";

/// The names of the passes that can be switched off.
std::vector<std::string> optional_passes();

/// Runs the passes in order, and verifies the graph after each.
Graph run_passes(const Graph& graph, const PassTarget& target, const std::set<std::string>& switched_off);

}  // namespace tally
