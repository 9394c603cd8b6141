#include "models/vision/inception_block.h"

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/pooling.h"

namespace tally::vision {
namespace {

constexpr int kChannelAxis = 3;

Tensor pool(Tensor x, Branch::Pooling pooling) {
  if (pooling == Branch::Pooling::none) return x;
  return pooling == Branch::Pooling::max ? max_pool(x, {{3, 3}, {2, 2}})
                                         : average_pool(x, Window::centered(3));
}

}  // namespace

InceptionBlock::InceptionBlock(ParameterStore& store, std::string name, int64_t in,
                               const std::vector<Branch>& branches, int64_t width)
    : name_(std::move(name)) {
  const auto add = [&](std::vector<NormalizedConvolution>& layers, const Unit& unit, int64_t from) {
    const std::string path = name_.empty() ? unit.name : name_ + '.' + unit.name;
    const int64_t to = ceil_div(unit.channels * width, 64);
    layers.emplace_back(store, path + ".conv", path + ".bn", from, to, unit.window,
                        BatchNormOptions{.epsilon = 1e-3});
    return to;
  };
  for (const Branch& branch : branches) {
    Layers& layers = branches_.emplace_back(Layers{.pooling = branch.pooling});
    int64_t last = in;
    for (const Unit& unit : branch.chain) last = add(layers.chain, unit, last);
    for (const Unit& unit : branch.fork) channels_ += add(layers.fork, unit, last);
    if (branch.fork.empty()) channels_ += last;
  }
}

/// Two exact rewrites: sibling 1x1 convolutions are one, which reads x once and gives it one gradient; and
/// such a convolution commutes with the average pool, which then has several times fewer channels.
Tensors InceptionBlock::merged_first_convolutions(Tensor x) const {
  Graph& graph = x.graph();
  const Window one = Window::centered(1);
  std::vector<size_t> siblings;
  Tensors filters;
  std::vector<int64_t> lengths;
  for (size_t index = 0; index < branches_.size(); ++index) {
    const auto& [chain, fork, pooling] = branches_[index];
    if (chain.empty() || chain[0].convolution.window() != one || pooling == Branch::Pooling::max) continue;
    siblings.push_back(index);
    lengths.push_back(filters.emplace_back(chain[0].convolution.filter(graph)).dim(0));
  }
  Tensors results(branches_.size());
  if (siblings.size() < 2) return results;

  const Tensors parts = split(convolve(x, cast(concat(filters), x.dtype()), one), lengths, kChannelAxis);
  for (size_t at = 0; at < parts.size(); ++at) {
    const Scope scope(graph,
                      Origin{name_, graph.origin.phase, graph.origin.location,
                             static_cast<double>(x.dim(kChannelAxis)) / static_cast<double>(lengths[at])});
    results[siblings[at]] = pool(parts[at], branches_[siblings[at]].pooling);
  }
  return results;
}

Tensor InceptionBlock::operator()(Tensor x, NormMode mode) const {
  const Scope scope(x.graph(), name_.empty() ? "stem" : name_);
  const NormTail relu{.activation = Activation::relu()};
  // In evaluation each convolution does better to take in its own norm and ReLU.
  const bool merges = mode != NormMode::evaluation && !x.graph().options().split_fused_ops;
  const Tensors started = merges ? merged_first_convolutions(x) : Tensors(branches_.size());

  Tensors results;
  for (size_t index = 0; index < branches_.size(); ++index) {
    const auto& [chain, fork, pooling] = branches_[index];
    auto layer = chain.begin();
    Tensor y = started[index] ? (layer++)->norm(started[index], mode, relu) : pool(x, pooling);
    for (; layer != chain.end(); ++layer) y = (*layer)(y, mode, relu);
    for (const NormalizedConvolution& prong : fork) results.push_back(prong(y, mode, relu));
    if (fork.empty()) results.push_back(y);
  }
  return concat(results, kChannelAxis);
}

}  // namespace tally::vision
