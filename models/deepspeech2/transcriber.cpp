#include "models/deepspeech2/transcriber.h"

#include <algorithm>

#include "datasets/audio/transcript.h"
#include "datasets/parallel_loader.h"

namespace tally {

Transcriber::Transcriber(Runtime& runtime, const DeepSpeechNetwork& network, const Clips& clips,
                         int64_t batch_size, int64_t buckets)
    : clips_(clips),
      rows_(std::clamp<int64_t>(std::ssize(clips), 1, batch_size)),
      buckets_(clips, rows_, buckets) {
  for (const ClipBucket& shape : buckets_.shapes()) {
    Graph graph = runtime.new_graph();
    graph.output("logits",
                 cast(network.logits(graph, shape.frames, rows_, NormMode::evaluation), DType::f32));
    programs_[shape.frames] = runtime.compile(graph);
  }
}

std::vector<std::string> Transcriber::transcribe(int loader_threads) {
  const auto members_of = [&](int64_t index) { return buckets_.batch(Random(0), index); };
  ParallelLoader<Batch> batches([&](int64_t index) { return make_audio_batch(members_of(index), rows_); },
                                loader_threads, buckets_.batches());
  std::vector<std::string> texts(clips_.size());
  for (int64_t index = 0; !batches.done(); ++index) {
    const auto [shape, members] = members_of(index);
    const HostTensor logits = programs_.at(shape.frames)->run(batches.next().tensors).read("logits");
    for (int64_t row = 0; row < std::ssize(members); ++row) {
      std::vector<int32_t> best(step_count(members[row]->frames()));
      for (int64_t step = 0; step < std::ssize(best); ++step) {
        const auto scores =
            logits.elements<float>().subspan((step * rows_ + row) * kCharacterClasses, kCharacterClasses);
        best[step] = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
      }
      texts[members[row] - clips_.data()] = read_alignment(best);
    }
  }
  return texts;
}

}  // namespace tally
