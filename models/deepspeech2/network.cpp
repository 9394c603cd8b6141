#include "models/deepspeech2/network.h"

#include <algorithm>
#include <array>

#include "datasets/audio/audio_file.h"
#include "datasets/audio/transcript.h"
#include "engine/ops/ctc.h"

namespace tally {
namespace {

constexpr double kReluCap = 20;

/// Time by frequency.
constexpr std::array kWindows{Window{{11, 41}, {kFramesAStep, 2}, {5, 0}}, Window{{11, 21}, {1, 2}, {5, 0}}};

/// What is left of the frequency axis after convolution `last`.
int64_t bands_after(size_t last) {
  Extent extent{1, kFrequencyBins};
  for (size_t index = 0; index <= last; ++index) extent = kWindows.at(index).positions_on(extent);
  return extent.width;
}

std::string band_mask_name(size_t convolution) { return fmt::format("band_mask_{}", convolution); }

/// [batch, steps, ...] as [steps * batch, the rest].
Tensor time_major(Tensor images) {
  const int64_t rows = images.dim(0) * images.dim(1);
  const int64_t features = images.type().count() / rows;
  return reshape(concat(split_evenly(reshape(images, {rows, features}), images.dim(0)), 1), {rows, features});
}

template <class Element>
std::span<Element> add_input(Batch& batch, const std::string& name, Shape shape) {
  HostTensor& zeros = batch.tensors[name] =
      HostTensor({std::is_integral_v<Element> ? DType::i32 : DType::f32, std::move(shape)});
  return zeros.elements<Element>();
}

}  // namespace

DeepSpeechNetwork::DeepSpeechNetwork(ParameterStore& store, const DeepSpeechSizes& sizes)
    : output_(store, "output", sizes.hidden, kCharacterClasses, uniform_by_fan_in(sizes.hidden)) {
  for (size_t index = 0; index < kWindows.size(); ++index) {
    const std::string name = fmt::format("convolution.{}", index);
    convolutions_.emplace_back(store, name, name + ".norm", index == 0 ? 1 : sizes.channels, sizes.channels,
                               kWindows[index]);
  }
  for (int64_t index = 0; index < sizes.layers; ++index) {
    const std::string name = fmt::format("recurrent.{}", index);
    const int64_t in = index == 0 ? bands_after(kWindows.size() - 1) * sizes.channels : sizes.hidden;
    layers_.push_back({Recurrent(store, name, sizes.cell, in, sizes.hidden, sizes.bidirectional),
                       BatchNorm(store, name + ".norm", sizes.hidden)});
  }
}

Tensor DeepSpeechNetwork::logits(Tensor steps, int64_t frames, NormMode mode) const {
  Graph& graph = steps.graph();
  const int64_t batch = steps.dim(0);
  Tensor x =
      cast(graph.input("spectrograms", {DType::f32, {batch, frames, kFrequencyBins, 1}}), graph.dtype());
  for (size_t index = 0; index < convolutions_.size(); ++index) {
    const Tensor mask =
        graph.input(band_mask_name(index), {DType::i32, {batch, step_count(frames), bands_after(index)}});
    x = convolutions_[index](x, mode, {.activation = Activation::relu(kReluCap), .mask = mask});
  }
  {
    const Scope scope(graph, convolutions_.back().convolution.name());
    x = time_major(x);
  }
  const Tensor mask = graph.input("step_mask", {DType::i32, {step_count(frames), batch}});
  for (const auto& [recurrent, norm] : layers_) x = norm(recurrent(x, steps), mode, {.mask = mask});
  return reshape(output_(x), {step_count(frames), batch, kCharacterClasses});
}

Tensor DeepSpeechNetwork::logits(Graph& graph, int64_t frames, int64_t batch, NormMode mode) const {
  return logits(graph.input("steps", {DType::i32, {batch}}), frames, mode);
}

Tensor DeepSpeechNetwork::loss(Graph& graph, const ClipBucket& shape, int64_t batch, NormMode mode) const {
  const Tensor steps = graph.input("steps", {DType::i32, {batch}});
  const Tensor scores = logits(steps, shape.frames, mode);
  const Scope phase(graph, Phase::loss);
  const Scope layer(graph, "output");
  const Tensor losses = ctc(scores, steps, graph.input("labels", {DType::i32, {batch, shape.characters}}),
                            graph.input("label_counts", {DType::i32, {batch}}))
                            .losses;
  return sum(losses) / stop_gradient(graph.input("clips", {}));
}

Batch make_audio_batch(const ClipBuckets::Members& members, int64_t rows) {
  const int64_t frames = members.shape.frames;
  const int64_t most_steps = step_count(frames);
  Batch batch;
  const auto spectrograms = add_input<float>(batch, "spectrograms", {rows, frames, kFrequencyBins, 1});
  const auto steps = add_input<int32_t>(batch, "steps", {rows});
  const auto step_mask = add_input<int32_t>(batch, "step_mask", {most_steps, rows});
  for (int64_t row = 0; row < std::ssize(members.clips); ++row) {
    const Clip& clip = *members.clips[row];
    require(row < rows && clip.frames() <= frames, "a clip does not fit its batch");
    clip.write_features(spectrograms.subspan(row * frames * kFrequencyBins, clip.frames() * kFrequencyBins));
    steps[row] = static_cast<int32_t>(step_count(clip.frames()));
    for (int64_t step = 0; step < steps[row]; ++step) step_mask[step * rows + row] = 1;
    batch.units += static_cast<double>(clip.samples) / kSampleRate;
  }
  for (size_t index = 0; index < kWindows.size(); ++index) {
    const int64_t bands = bands_after(index);
    const auto mask = add_input<int32_t>(batch, band_mask_name(index), {rows, most_steps, bands});
    for (int64_t row = 0; row < rows; ++row)
      std::fill_n(&mask[row * most_steps * bands], steps[row] * bands, 1);
  }
  return batch;
}

Batch make_labelled_batch(const ClipBuckets::Members& members, int64_t rows) {
  const int64_t most = members.shape.characters;
  Batch batch = make_audio_batch(members, rows);
  const auto labels = add_input<int32_t>(batch, "labels", {rows, most});
  const auto counts = add_input<int32_t>(batch, "label_counts", {rows});
  add_input<float>(batch, "clips", {})[0] = static_cast<float>(members.clips.size());
  for (int64_t row = 0; row < std::ssize(members.clips); ++row) {
    const std::vector<int32_t> spelled = spell(members.clips[row]->text);
    require(std::ssize(spelled) <= most, "a transcript does not fit its batch");
    std::ranges::copy(spelled, &labels[row * most]);
    counts[row] = static_cast<int32_t>(spelled.size());
  }
  return batch;
}

ClipBucket shape_of(const Batch& labelled) {
  return {labelled.tensors.at("spectrograms").type.shape.at(1),
          labelled.tensors.at("labels").type.shape.at(1)};
}

}  // namespace tally
