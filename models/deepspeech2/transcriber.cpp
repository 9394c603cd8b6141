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

std::vector<std::string> Transcriber::texts_of(const ClipBuckets::Members& members, const Batch& audio) {
  const HostTensor logits = programs_.at(members.shape.frames)->run(audio.tensors).read("logits");
  std::vector<std::string> texts;
  for (int64_t row = 0; row < std::ssize(members.clips); ++row) {
    std::vector<int32_t> best(step_count(members.clips[row]->frames()));
    for (int64_t step = 0; step < std::ssize(best); ++step) {
      const auto scores =
          logits.elements<float>().subspan((step * rows_ + row) * kCharacterClasses, kCharacterClasses);
      best[step] = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
    }
    texts.push_back(read_alignment(best));
  }
  return texts;
}

std::vector<std::string> Transcriber::transcribe(int loader_threads, Ranks& ranks) {
  const Ranks::Share own = ranks.share_of(buckets_.batches());
  ParallelLoader<Batch> batches(
      [&](int64_t index) { return make_audio_batch(members_of(own.first + index), rows_); }, loader_threads,
      own.size());
  std::vector<std::string> by_batch;
  for (int64_t index = own.first; index < own.end; ++index) {
    std::ranges::move(texts_of(members_of(index), batches.next()), std::back_inserter(by_batch));
  }
  by_batch = ranks.join(by_batch);

  std::vector<std::string> texts(clips_.size());
  auto next = by_batch.begin();
  for (int64_t index = 0; index < buckets_.batches(); ++index) {
    for (const Clip* clip : members_of(index).clips) texts[clip - clips_.data()] = std::move(*next++);
  }
  return texts;
}

Inference Transcriber::inference() {
  return {"clips", values_of(programs_), buckets_.batches(), [this](int64_t index) {
            const ClipBuckets::Members members = members_of(index);
            return Inference::Request{
                static_cast<double>(members.clips.size()),
                [this, members, audio = make_audio_batch(members, rows_)] { texts_of(members, audio); }};
          }};
}

}  // namespace tally
