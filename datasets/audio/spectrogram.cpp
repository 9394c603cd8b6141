#include "datasets/audio/spectrogram.h"

#include <Eigen/Core>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "engine/core/error.h"

namespace tally {

void write_spectrogram(std::span<const float> samples, std::span<float> features) {
  using Frame = Eigen::Array<float, kWindowSamples, 1>;
  constexpr float kFloor = 0.1F;
  static const Frame window =
      (0.54 - 0.46 * (Eigen::ArrayXd::LinSpaced(kWindowSamples, 0, kWindowSamples - 1) *
                      (2 * std::numbers::pi / kWindowSamples))
                         .cos())
          .cast<float>();
  // It keeps its twiddle factors and its scratch memory.
  thread_local Eigen::FFT<float> fft({}, Eigen::FFT<float>::HalfSpectrum);

  const int64_t count = std::ssize(samples);
  require(std::ssize(features) == frame_count(count) * kFrequencyBins, "{} samples do not give {} features",
          count, features.size());
  const Eigen::Map<const Eigen::ArrayXf> signal(samples.data(), count);
  const double power = count > 0 ? signal.cast<double>().square().mean() : 0;
  const auto gain = static_cast<float>(power > 0 ? 1 / std::sqrt(power) : 0);
  Eigen::Array<std::complex<float>, kWindowSamples, 1> spectrum;
  for (int64_t index = 0; index < frame_count(count); ++index) {
    const int64_t start = index * kHopSamples - kWindowSamples / 2;
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t inside = std::min(start + kWindowSamples, count) - first;
    Frame frame = Frame::Zero();
    frame.segment(first - start, inside) = signal.segment(first, inside) * gain;
    frame *= window;
    fft.fwd(spectrum.data(), frame.data(), kWindowSamples);
    Eigen::Map<Eigen::ArrayXf>(&features[index * kFrequencyBins], kFrequencyBins) =
        spectrum.head<kFrequencyBins>().abs2();
  }
  Eigen::Map<Eigen::ArrayXf> all(features.data(), std::ssize(features));
  all = (all.sqrt() + kFloor).log();
  standardize(features);
}

void standardize(std::span<float> values) {
  constexpr double kLeastDeviation = 1e-5;
  if (values.empty()) return;
  Eigen::Map<Eigen::ArrayXf> all(values.data(), std::ssize(values));
  const double mean = all.cast<double>().mean();
  const double deviation = std::sqrt((all.cast<double>() - mean).square().mean());
  all =
      (all - static_cast<float>(mean)) * static_cast<float>(deviation < kLeastDeviation ? 0 : 1 / deviation);
}

}  // namespace tally
