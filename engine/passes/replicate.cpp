#include <algorithm>
#include <numeric>

#include "engine/graph/rewrite.h"
#include "engine/ops/collectives.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/update.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

constexpr int kScalars = UpdateAttributes::kScalarInputs;

struct Trained {
  Tensor weight, gradient;
};

std::vector<Trained> trained_by(const Node& update) {
  std::vector<Trained> trained;
  for (size_t at = kScalars; at < update.inputs.size(); at += inputs_a_tensor(rule_of(update))) {
    trained.push_back({update.inputs[at], update.inputs[at + 1]});
  }
  return trained;
}

template <class Key>
std::vector<size_t> places_sorted_by(const std::vector<Trained>& trained, Key key) {
  std::vector<size_t> places(trained.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [&](size_t place) { return key(trained[place]); });
  return places;
}

/// In the order in which the gradients are made.
std::deque<GradientBucket> choose_buckets(const std::vector<Trained>& trained, int64_t most_bytes) {
  // A tensor of another size would put those after it out of line, and their whole bucket would be copied.
  constexpr int64_t kAlignedBytes = 16;
  std::deque<GradientBucket> buckets;
  std::vector<size_t> odd_sized;
  int64_t room = 0;
  for (const size_t place : places_sorted_by(trained, [](const Trained& one) { return one.gradient.id(); })) {
    const int64_t bytes = trained[place].gradient.type().bytes();
    if (bytes % kAlignedBytes != 0) {
      odd_sized.push_back(place);
      continue;
    }
    if (bytes > room) {
      buckets.emplace_back();
      room = most_bytes;
    }
    buckets.back().members.push_back(place);
    room -= bytes;
  }
  if (!odd_sized.empty()) buckets.emplace_back().members = odd_sized;
  return buckets;
}

/// The largest tensors first, each to the rank that has least.
std::vector<int> choose_owners(const std::vector<Trained>& trained, int ranks) {
  std::vector<int> owners(trained.size());
  std::vector<int64_t> loads(ranks);
  for (const size_t place :
       places_sorted_by(trained, [](const Trained& one) { return -one.weight.type().count(); })) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += trained[place].weight.type().count();
    owners[place] = static_cast<int>(lightest - loads.begin());
  }
  return owners;
}

class Replicator {
 public:
  Replicator(const Graph& graph, const Replication& options, const std::vector<Trained>& trained,
             std::deque<GradientBucket>& buckets)
      : source_(graph), options_(options), trained_(trained), buckets_(buckets), rewriter_(graph) {}

  Graph run() {
    for (const Node* node : source_.live_nodes()) {
      if (node->origin.phase == Phase::update) {
        copy_with_sums(*node);
      } else {
        rewriter_.copy(*node);
      }
      while (started_.size() < buckets_.size() && is_ready(buckets_[started_.size()])) start_next();
    }
    return rewriter_.finish();
  }

 private:
  bool is_ready(const GradientBucket& bucket) const {
    return std::ranges::all_of(
        bucket.members, [&](size_t place) { return static_cast<bool>(rewriter_(trained_[place].gradient)); });
  }

  bool accumulates() const { return options_.accumulation > 1; }
  /// Runs that only accumulate leave the communication phase out.
  Phase gathering_phase() const { return accumulates() ? Phase::backward : Phase::communication; }
  static Origin origin(size_t bucket, Phase phase) { return {fmt::format("bucket.{}", bucket), phase}; }

  Tensor scalar_input(Tensor& kept, const char* name) {
    if (!kept) kept = rewriter_.graph().input(name, {});
    return kept;
  }

  void start_next() {
    Graph& graph = rewriter_.graph();
    const size_t index = started_.size();
    GradientBucket& bucket = buckets_[index];
    const Scope scope(graph, origin(index, gathering_phase()));
    Tensors parts;
    for (const size_t place : bucket.members) {
      const Tensor gradient = rewriter_(trained_[place].gradient);
      parts.push_back(reshape(gradient, {gradient.type().count()}));
    }
    Tensor total = concat(parts) * scalar_input(share_, kShareInput);
    if (accumulates()) {
      bucket.carried.name = graph.origin.layer + ".carried";
      bucket.carried.type = total.type();
      bucket.carried.category = Category::weight_gradients;
      total = total + graph.read(bucket.carried) * scalar_input(carries_, kCarriesInput);
      if (options_.wire != DType::f32 || !options_.exchanges) assign(graph.read(bucket.carried), total);
    }
    const Scope phase(graph, Phase::communication);
    const SumAttributes slot{static_cast<int>(index)};
    started_.push_back(options_.exchanges ? record(kStartSum, {cast(total, options_.wire)}, slot).output()
                                          : total);
  }

  void finish_all() {
    require(started_.size() == buckets_.size(), "all gradients must be recorded before the first update");
    Graph& graph = rewriter_.graph();
    for (size_t index = 0; index < buckets_.size(); ++index) {
      GradientBucket& bucket = buckets_[index];
      const Scope scope(graph, origin(index, options_.exchanges ? Phase::communication : Phase::update));
      Tensor total = started_[index];
      if (options_.exchanges) {
        total = finished_.emplace_back(
            record(kFinishSum, {total}, SumAttributes{static_cast<int>(index)}).output());
        // A run that skips the exchange finds its own sum here, which spares a copy.
        const Scope phase(graph, gathering_phase());
        if (accumulates() && options_.wire == DType::f32) assign(graph.read(bucket.carried), total);
      }
      std::vector<int64_t> counts(bucket.members.size());
      std::ranges::transform(bucket.members, counts.begin(),
                             [&](size_t place) { return trained_[place].gradient.type().count(); });
      const Tensors parts = split(cast(total, DType::f32), counts);
      for (size_t member = 0; member < parts.size(); ++member) {
        const Tensor& own = trained_[bucket.members[member]].gradient;
        sums_[own.id()] = reshape(parts[member], own.shape());
      }
    }
  }

  void copy_with_sums(const Node& node) {
    Tensors inputs = rewriter_(node.inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!std::ranges::contains(trained_, node.inputs[index], &Trained::gradient)) continue;
      if (sums_.empty()) finish_all();
      inputs[index] = sums_.at(node.inputs[index].id());
    }
    const Scope scope(rewriter_.graph(), node.origin);
    if (is_update(node) && options_.shard_optimizer && options_.exchanges)
      return update_own_share(node, inputs);
    rewriter_.replace(node, rewriter_.graph().record(*node.op, inputs, node.attributes).outputs());
  }

  void update_own_share(const Node& update, const Tensors& inputs) {
    const std::vector<int> owners = choose_owners(trained_by(update), options_.ranks);
    const int roles = inputs_a_tensor(rule_of(update));
    Tensors own(inputs.begin(), inputs.begin() + kScalars);
    Tensors weights;
    for (size_t place = 0; place < owners.size(); ++place) {
      const auto first = inputs.begin() + kScalars + place * roles;
      weights.push_back(*first);
      if (owners[place] == options_.rank) own.insert(own.end(), first, first + roles);
    }
    if (own.size() > kScalars) record(*update.op, own, update.attributes);
    const Scope phase(rewriter_.graph(), Phase::communication);
    weights.append_range(finished_);
    record(kShareVariables, weights, SharingAttributes{owners});
  }

  const Graph& source_;
  const Replication& options_;
  const std::vector<Trained>& trained_;
  std::deque<GradientBucket>& buckets_;
  Rewriter rewriter_;
  Tensor share_, carries_;
  Tensors started_, finished_;
  /// By the id of a gradient in the source.
  std::map<int, Tensor> sums_;
};

}  // namespace

Graph replicate(const Graph& graph, const PassTarget& target) {
  std::vector<Trained> trained;
  for (const Node* node : graph.live_nodes()) {
    if (is_update(*node)) std::ranges::copy(trained_by(*node), std::back_inserter(trained));
  }
  std::deque<GradientBucket> none;
  std::deque<GradientBucket>& buckets =
      trained.empty() ? none : (*target.buckets)[trained[0].weight.node().as<VariableAttributes>().variable];
  if (buckets.empty()) buckets = choose_buckets(trained, target.replication.bucket_bytes);
  return Replicator(graph, target.replication, trained, buckets).run();
}

}  // namespace tally
