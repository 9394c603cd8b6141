#include "models/vision/scoring.h"

#include <array>

#include "engine/ops/ops.h"

namespace tally::vision {

Tensor cross_entropies(Tensor logits, double label_smoothing) {
  const Tensor chosen = pick_columns(logits, logits.graph().input("labels", {DType::i32, {logits.dim(0)}}));
  if (label_smoothing == 0) return log_sum_exp(logits, 1) - chosen;
  const double each = label_smoothing / static_cast<double>(logits.dim(1));
  return log_sum_exp(logits, 1) - chosen * (1 - label_smoothing) - sum(logits, 1) * each;
}

Scorer::Scorer(Runtime& runtime, Tensor logits, const ImageBatchOptions& options) : options_(options) {
  constexpr int64_t kGuesses = 5;
  Graph& graph = logits.graph();
  logits = cast(logits, DType::f32);
  graph.output("losses", cross_entropies(logits));
  const TopK best = top_k(logits, std::min(kGuesses, logits.dim(1)));
  graph.output("logits", best.values);
  graph.output("guesses", best.columns);
  program_ = runtime.compile(graph);
}

Quality Scorer::score(const std::shared_ptr<const ImageSet>& images, const std::vector<std::string>& classes,
                      const std::optional<std::filesystem::path>& outputs, Ranks& ranks) const {
  const Ranks::Share own = ranks.share_of(images->size());
  std::array<double, 3> sums{};
  auto& [loss, top1, top5] = sums;
  std::vector<std::string> lines;
  int64_t index = own.first;
  const auto count = [&](const Run& run) {
    const std::vector<double> guesses = run.read("guesses").values();
    const std::vector<double> scores = run.read("logits").values();
    const std::vector<double> losses = run.read("losses").values();
    const size_t width = guesses.size() / losses.size();
    for (size_t row = 0; row < losses.size() && index < own.end; ++row, ++index) {
      const int32_t label = images->label(index);
      const auto best = std::span(guesses).subspan(row * width, width);
      loss += losses[row];
      top1 += best[0] == label ? 100 : 0;
      top5 += std::ranges::contains(best, label) ? 100 : 0;
      if (!outputs) continue;
      std::string& line =
          lines.emplace_back(fmt::format("{:?}\t{:?}", images->name(index), classes.at(label)));
      for (size_t place = 0; place < width; ++place) {
        line += fmt::format("\t{:?}\t{:.7g}", classes.at(static_cast<size_t>(best[place])),
                            scores[row * width + place]);
      }
    }
  };

  // One batch is counted while the device works on the next.
  std::optional<Run> under_way;
  for (EvaluationImageBatches held_out(images, options_, own.first, own.end); !held_out.done();) {
    if (const auto before = std::exchange(under_way, program_->run(held_out.next().tensors))) count(*before);
  }
  if (under_way) count(*under_way);
  write_outputs(outputs, ranks.join(lines), ranks);
  ranks.sum(sums);
  const auto all = static_cast<double>(images->size());
  return {{"loss", loss / all}, {"top1", top1 / all}, {"top5", top5 / all}};
}

Batch Scorer::request(const ImageSet& images, int64_t index) const {
  return evaluation_batch(images, options_, index * options_.batch_size, images.size());
}

Batch Scorer::answered_request(const ImageSet& images, int64_t index) const {
  Batch batch = request(images, index);
  const HostTensor guesses = program_->run(batch.tensors).read("guesses");
  const TensorType of_items{guesses.type.dtype, {static_cast<int64_t>(batch.units), guesses.type.shape[1]}};
  const std::vector<double> all = guesses.values();
  batch.tensors["answers"] = HostTensor(of_items, std::span(all).first(of_items.count()));
  return batch;
}

Inference Scorer::inference(const std::shared_ptr<const ImageSet>& images) const {
  return {"images",
          {program_.get()},
          ceil_div(images->size(), options_.batch_size),
          [this, images](int64_t index) {
            const Batch batch = request(*images, index);
            return Inference::Request{batch.units,
                                      [this, batch] { program_->run(batch.tensors).read("guesses"); }};
          }};
}

}  // namespace tally::vision
