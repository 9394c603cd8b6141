#include "models/seq2seq/evaluation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "datasets/text/pair_batcher.h"
#include "models/seq2seq/search_programs.h"

namespace tally {
namespace {

// Enough rows for matrix products to run at full speed, in less memory than a training step takes.
constexpr int64_t kMostSearchRows = 640;
constexpr int64_t kMostScoredPairs = 64;

std::vector<int64_t> longest_first(int64_t count, const std::function<int64_t(int64_t)>& length) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), length);
  return order;
}

/// Removes and gives up to `count` from the front.
std::span<const int64_t> take(std::span<const int64_t>& indices, int64_t count) {
  const auto taken = indices.first(std::min(count, std::ssize(indices)));
  indices = indices.subspan(taken.size());
  return taken;
}

std::vector<Beam::Candidate> candidates_for(const Beam& beam, const SearchPrograms::Candidates& all,
                                            int64_t slot, int64_t slots) {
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

int64_t steps_needed(const Pairs& pairs, int64_t index) {
  const Bucket steps = steps_of(pairs, index);
  return std::max(steps.source_steps, steps.target_steps);
}

int64_t scored_rows(int64_t batch_size) { return std::min(batch_size, kMostScoredPairs); }

std::unique_ptr<Program> compile_scoring(Runtime& runtime, const Seq2SeqNetwork& network, int64_t steps,
                                         int64_t rows) {
  Graph graph = runtime.new_graph();
  graph.output("loss", network.loss(graph, steps, steps, rows));
  return runtime.compile(graph);
}

SearchPrograms::Sizes search_sizes(const Sentences& sources, const SearchOptions& options,
                                   int64_t batch_size) {
  int64_t longest = 1;
  for (int64_t index = 0; index < sources.size(); ++index) longest = std::max(longest, sources.length(index));
  return {std::clamp<int64_t>(kMostSearchRows / options.beam, 1, batch_size), options.beam,
          round_up(longest, evaluation_steps(1))};
}

}  // namespace

int64_t plan_scoring_and_search(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs,
                                const SearchOptions& options, int64_t batch_size) {
  if (pairs.size() == 0) return 0;
  int64_t steps = 0;
  for (int64_t index = 0; index < pairs.size(); ++index) steps = std::max(steps, steps_needed(pairs, index));
  compile_scoring(runtime, network, evaluation_steps(steps), scored_rows(batch_size));
  return SearchPrograms(runtime, network, search_sizes(pairs.source, options, batch_size)).plan();
}

double perplexity(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs, int64_t batch_size) {
  const int64_t rows = scored_rows(batch_size);
  const std::vector<int64_t> order =
      longest_first(pairs.size(), [&](int64_t index) { return steps_needed(pairs, index); });
  std::map<int64_t, std::unique_ptr<Program>> programs;
  double loss = 0;
  int64_t tokens = 0;
  for (std::span<const int64_t> left = order; !left.empty();) {
    const auto chosen = take(left, rows);
    const int64_t steps = evaluation_steps(steps_needed(pairs, chosen[0]));
    std::unique_ptr<Program>& program = programs[steps];
    if (!program) program = compile_scoring(runtime, network, steps, rows);
    const Batch batch = make_batch(pairs, chosen, {steps, steps}, rows);
    loss += program->run(batch.tensors).scalar("loss") * batch.units;
    for (const int64_t index : chosen) tokens += steps_of(pairs, index).target_steps;
  }
  return std::exp(loss / static_cast<double>(tokens));
}

std::vector<std::vector<Token>> translate(Runtime& runtime, const Seq2SeqNetwork& network,
                                          const Sentences& sources, const SearchOptions& options,
                                          int64_t batch_size) {
  if (sources.size() == 0) return {};
  // Slots stand idle only at the very end, and then for no longer than the shortest sentences take.
  const std::vector<int64_t> order =
      longest_first(sources.size(), [&](int64_t index) { return sources.length(index); });
  const SearchPrograms::Sizes sizes = search_sizes(sources, options, batch_size);
  const int64_t slots = sizes.slots;
  SearchPrograms programs(runtime, network, sizes);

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
      waiting = take(unencoded, slots);
      place = 0;
      programs.encode(sources, waiting);
    }
    for (int64_t slot = 0; slot < slots && place < std::ssize(waiting); ++slot) {
      if (searches[slot]) continue;
      const int64_t length = sources.length(waiting[place]);
      searches[slot] = {waiting[place], Beam(options, length)};
      programs.start(slot, place++, length);
    }

    const SearchPrograms::Candidates candidates = programs.step();
    for (int64_t slot = 0; slot < slots; ++slot) {
      std::optional<Search>& search = searches[slot];
      if (!search) continue;
      Beam& beam = search->beam;
      beam.advance(candidates_for(beam, candidates, slot, slots));
      int64_t row = slot;
      for (const Beam::Hypothesis& hypothesis : beam.live()) {
        programs.extend(row, hypothesis.parent * slots + slot, hypothesis.tokens.back());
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
