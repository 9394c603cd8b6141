#include "models/translation/search.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

/// Each row's most likely next tokens, best first: i32 and f32 [rows, candidates].
struct Candidates {
  HostTensor tokens, log_probabilities;
};

std::vector<Beam::Candidate> candidates_for(const Beam& beam, const Candidates& all, int64_t slot,
                                            int64_t slots) {
  const int64_t columns = all.tokens.type.shape[1];
  std::vector<Beam::Candidate> candidates;
  candidates.reserve(beam.live().size() * columns);
  for (int64_t parent = 0; parent < std::ssize(beam.live()); ++parent) {
    const int64_t first = (parent * slots + slot) * columns;
    for (int64_t at = first; at < first + columns; ++at) {
      candidates.push_back(
          {parent, all.tokens.elements<Token>()[at], all.log_probabilities.elements<float>()[at]});
    }
  }
  return candidates;
}

}  // namespace

std::vector<int64_t> longest_first(int64_t count, const std::function<int64_t(int64_t)>& length) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), length);
  return order;
}

std::span<const int64_t> take(std::span<const int64_t>& indices, int64_t count) {
  const auto taken = indices.first(std::min(count, std::ssize(indices)));
  indices = indices.subspan(taken.size());
  return taken;
}

void Decoder::output_candidates(Tensor logits) const {
  logits = cast(logits, DType::f32);
  const TopK best = top_k(logits, std::min(beam, logits.dim(1)));
  logits.graph().output("tokens", best.columns);
  logits.graph().output("log_probabilities", best.values - restore_axis(log_sum_exp(logits, 1), 1));
}

Variable& Decoder::variable(const std::string& name, const TensorType& type) {
  return variables_.try_emplace(name, Variable{"search." + name, type, Category::feature_maps}).first->second;
}

int64_t Decoder::state_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, state] : variables_) bytes += round_up(state.type.bytes(), kBlockAlignment);
  return bytes;
}

std::map<std::string, Tensor> Decoder::declare_inputs(Graph& graph) const {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, values] : inputs_) tensors[name] = graph.input(name, values.type);
  return tensors;
}

std::vector<std::vector<Token>> beam_search(Decoder& decoder, const Sentences& sources,
                                            const SearchOptions& options) {
  // Slots stand idle only at the very end, and then for no longer than the shortest sentences take.
  const std::vector<int64_t> order =
      longest_first(sources.size(), [&](int64_t index) { return sources.length(index); });
  const int64_t slots = decoder.slots;

  struct Search {
    int64_t sentence;
    Beam beam;
  };
  std::vector<std::optional<Search>> searches(slots);
  std::vector<std::vector<Token>> translations(sources.size());
  std::span<const int64_t> unencoded = order;
  std::span<const int64_t> waiting;
  int64_t place = 0;
  for (int64_t finished = 0; finished < sources.size();) {
    if (place == std::ssize(waiting) && !unencoded.empty()) {
      waiting = take(unencoded, decoder.encode(sources, unencoded));
      place = 0;
    }
    for (int64_t slot = 0; slot < slots && place < std::ssize(waiting); ++slot) {
      if (searches[slot]) continue;
      const int64_t length = sources.length(waiting[place]);
      searches[slot] = {waiting[place], Beam(options, length)};
      decoder.start(slot, place++, length);
    }

    const Run run = decoder.step();
    const Candidates candidates{run.read("tokens"), run.read("log_probabilities")};
    for (int64_t slot = 0; slot < slots; ++slot) {
      std::optional<Search>& search = searches[slot];
      if (!search) continue;
      Beam& beam = search->beam;
      beam.advance(candidates_for(beam, candidates, slot, slots));
      int64_t row = slot;
      for (const Beam::Hypothesis& hypothesis : beam.live()) {
        decoder.extend(row, hypothesis.parent * slots + slot, hypothesis.tokens.back());
        row += slots;
      }
      if (!beam.live().empty()) continue;
      translations[search->sentence] = beam.best();
      search.reset();
      ++finished;
    }
  }
  return translations;
}

}  // namespace tally
