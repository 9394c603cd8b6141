#include "models/seq2seq/evaluation.h"

#include <algorithm>
#include <cmath>

#include "datasets/text/pair_batcher.h"
#include "models/seq2seq/search_programs.h"

namespace tally {
namespace {

// Enough rows for matrix products to run at full speed, in less memory than a training step takes.
constexpr int64_t kMostSearchRows = 640;
constexpr int64_t kMostScoredPairs = 64;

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

}  // namespace

void plan_perplexity(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs,
                     int64_t batch_size) {
  int64_t steps = 0;
  for (int64_t index = 0; index < pairs.size(); ++index) steps = std::max(steps, steps_needed(pairs, index));
  compile_scoring(runtime, network, evaluation_steps(steps), scored_rows(batch_size));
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

std::unique_ptr<Decoder> make_decoder(Runtime& runtime, const Seq2SeqNetwork& network,
                                      const Sentences& sources, const SearchOptions& options,
                                      int64_t batch_size) {
  const SearchPrograms::Sizes sizes{std::clamp<int64_t>(kMostSearchRows / options.beam, 1, batch_size),
                                    options.beam,
                                    round_up(std::max<int64_t>(sources.longest(), 1), evaluation_steps(1))};
  return std::make_unique<SearchPrograms>(runtime, network, sizes);
}

}  // namespace tally
