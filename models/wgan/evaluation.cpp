#include "models/wgan/evaluation.h"

#include <cmath>
#include <numeric>

#include "datasets/image/drawing.h"
#include "models/wgan/losses.h"

namespace tally {

WganEvaluation::WganEvaluation(Runtime& runtime, const Generator& generator, const Critic* critic,
                               const ImageBatchOptions& options)
    : options_(options) {
  const auto fakes = [&](Graph& graph) {
    return generator(graph.input("noise", {DType::f32, {options.batch_size, WganSizes::kNoise}}));
  };
  Graph sampling = runtime.new_graph();
  sampling.output("pixels", to_pixels(fakes(sampling)));
  sampling_ = runtime.compile(sampling);
  if (critic == nullptr) return;

  Graph scoring = runtime.new_graph();
  const Tensor fake = fakes(scoring);
  const Tensor real = from_pixels(scoring.input("images", {DType::u8, fake.shape()}));
  scoring.output("gaps", score_gaps(std::cref(*critic), real, fake));
  scoring_ = runtime.compile(scoring);
}

HostTensor WganEvaluation::noise(int64_t batch) const {
  return draw_noise(Random(options_.seed).fork("evaluation").fork(batch), options_.batch_size);
}

double WganEvaluation::distance(const std::shared_ptr<const ImageSet>& images) const {
  const auto count = static_cast<double>(images->size());
  EvaluationImageBatches batches(images, options_);
  double total = 0;
  for (int64_t index = 0; !batches.done(); ++index) {
    Batch batch = batches.next();
    batch.tensors["noise"] = noise(index);
    const std::vector<double> gaps = scoring_->run(batch.tensors).read("gaps").values();
    total += std::reduce(gaps.begin(), gaps.begin() + std::lround(batch.units));
  }
  return total / count;
}

Image WganEvaluation::sample_grid() const {
  constexpr int64_t kColumns = 8;
  const ImageSize size = options_.transform.size();
  std::vector<uint8_t> pixels;
  for (int64_t index = 0; index < ceil_div(kColumns * kColumns, options_.batch_size); ++index) {
    for (const double value : sampling_->run({{"noise", noise(index)}}).read("pixels").values()) {
      pixels.push_back(static_cast<uint8_t>(std::lround(value)));
    }
  }
  pixels.resize(kColumns * kColumns * size.bytes());
  return image_grid(pixels, size, kColumns);
}

Inference WganEvaluation::inference() const {
  constexpr int64_t kDistinctBatches = 64;
  return {"images", {sampling_.get()}, kDistinctBatches, [this](int64_t index) {
            return Inference::Request{static_cast<double>(options_.batch_size),
                                      [this, inputs = HostTensors{{"noise", noise(index)}}] {
                                        sampling_->run(inputs).read("pixels");
                                      }};
          }};
}

}  // namespace tally
