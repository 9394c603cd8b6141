#pragma once

#include "datasets/audio/clip_buckets.h"
#include "datasets/batch.h"
#include "engine/nn/batch_norm.h"
#include "engine/nn/layers.h"
#include "engine/nn/recurrent.h"

namespace tally {

/// The first convolution's stride in time.
inline constexpr int64_t kFramesAStep = 2;
constexpr int64_t step_count(int64_t frames) { return ceil_div(frames, kFramesAStep); }

struct DeepSpeechSizes {
  Cell cell;
  int64_t channels, layers, hidden;
  bool bidirectional;
};

/// Spectrograms are images of [batch, time, frequency, 1], padded at their ends.
class DeepSpeechNetwork {
 public:
  DeepSpeechNetwork(ParameterStore& store, const DeepSpeechSizes& sizes);

  /// [steps, batch, classes]
  Tensor logits(Graph& graph, int64_t frames, int64_t batch, NormMode mode) const;
  /// CTC, summed and divided by the real clips.
  Tensor loss(Graph& graph, const ClipBucket& shape, int64_t batch, NormMode mode) const;

 private:
  struct Layer {
    Recurrent recurrent;
    BatchNorm norm;
  };

  Tensor logits(Tensor steps, int64_t frames, NormMode mode) const;

  std::vector<NormalizedConvolution> convolutions_;
  std::vector<Layer> layers_;
  Projection output_;
};

/// The inputs of `logits`, padded to `rows`. Reads the audio.
Batch make_audio_batch(const ClipBuckets::Members& members, int64_t rows);
/// Those of `loss`.
Batch make_labelled_batch(const ClipBuckets::Members& members, int64_t rows);

ClipBucket shape_of(const Batch& labelled);

}  // namespace tally
