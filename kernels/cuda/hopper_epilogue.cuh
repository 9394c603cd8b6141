#pragma once

#include "engine/ops/convolution.h"
#include "kernels/cuda/hopper_pipeline.cuh"
#include "kernels/cuda/norm_summaries.cuh"

// What becomes of a convolution's sums. Each warp turns eight rows of a box at a time around in shared
// memory, so that a thread has 16 bytes of a pixel, and keeps to the same channels for a norm's sums.

namespace tally::cuda::hopper {

struct EpilogueOperands {
  /// Null where the node lacks them.
  const float* bias;
  const Bf16 *addend, *gate;
  NormSummary<float>* summaries;
  bool relu;
  Bf16* result;
  int channels;
  /// Of the norm whose gradient is summed.
  NormOperands<Bf16> norm;
};

inline constexpr int kLanes = 8;
inline constexpr int kWarps = kWarpgroup / kWarp;

template <int Across>
struct EpilogueMemory {
  alignas(16) float turned[kWarps][kLanes * kSide];
  /// For each of the block's channels.
  alignas(16) float bias[Across * kSide], mean[Across * kSide], scale[Across * kSide], shift[Across * kSide];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <int Down, int Across, bool NormGrad>
class TileWriter {
 public:
  __device__ TileWriter(const EpilogueOperands& operands, EpilogueMemory<Across>& memory, int first_channel)
      : to_(operands), memory_(memory), first_channel_(first_channel) {
    for (int own = threadIdx.x; own < Across * kSide; own += kWarpgroup) {
      const int channel = min(first_channel + own, to_.channels - 1);
      if (to_.bias != nullptr) memory.bias[own] = to_.bias[channel];
      if constexpr (NormGrad) {
        const auto norm = norm_channel<MathFor<float>, float>(
            to_.norm, [&](const float* values) { return values[channel]; });
        memory.mean[own] = norm.mean;
        memory.scale[own] = norm.scale;
        memory.shift[own] = norm.bias;
      }
    }
    sync_warpgroup();
  }

  /// Has the second-level cache fetch what `write` will read. `pixel_of(row)` is -1 past the tile's last.
  template <class PixelOf>
  __device__ void prefetch(const PixelOf& pixel_of) const {
    if (!NormGrad && to_.addend == nullptr && to_.gate == nullptr) return;
    for (int line = threadIdx.x; line < Down * Across * kSide; line += kWarpgroup) {
      const Index pixel = pixel_of(line / Across);
      const int channel = first_channel_ + line % Across * kSide;
      if (pixel < 0 || channel >= to_.channels) continue;
      if (to_.addend != nullptr) prefetch_line(to_.addend + pixel * to_.channels + channel);
      if (to_.gate != nullptr) prefetch_line(to_.gate + pixel * to_.channels + channel);
      if (NormGrad) prefetch_line(to_.norm.x + pixel * to_.norm.x_stride + channel);
    }
  }

  template <class PixelOf>
  __device__ void write(const typename Pipeline<Down, Across>::Sums& sums, const PixelOf& pixel_of) {
    int pixels[Down * 2][2];
#pragma unroll
    for (int at = 0; at < Down * 4; ++at)
      pixels[at / 2][at % 2] = pixel_of(at / 4 * kSide + warp() * 16 + at % 4 * 4 + lane() / kLanes);
#pragma unroll
    for (int box = 0; box < Across; ++box) {
      float summed[2 * kLanes] = {};
#pragma unroll
      for (int half = 0; half < Down * 2; ++half)
        write_eight_rows(&sums[half / 2][box * 32 + half % 2 * 2], box, pixels[half], summed);
      if (to_.summaries != nullptr) add_across_lanes(summed, totals_[box]);
    }
  }

  /// After the last tile. `rows` is how many there were in all.
  __device__ void summarize(int rows, int segment, int segments) {
    if (to_.summaries == nullptr) return;
    __syncwarp();
#pragma unroll
    for (int box = 0; box < Across; ++box)
      store(memory_.turned[warp()] + (box * 2 + lane() / 16) * kSide + lane() % kLanes * kLanes +
                lane() / kLanes % 2 * 4,
            totals_[box]);
    sync_warpgroup();
    for (int own = threadIdx.x; own < Across * kSide && first_channel_ + own < to_.channels;
         own += kWarpgroup) {
      NormSummary<float> summary{0, 0, static_cast<float>(rows)};
#pragma unroll
      for (const auto& of_warp : memory_.turned) {
        summary.first += of_warp[own / kSide * 2 * kSide + own % kSide];
        summary.second += of_warp[(own / kSide * 2 + 1) * kSide + own % kSide];
      }
      if (!NormGrad) {
        // No shift: bf16 loses a small spread around a large mean long before these sums do.
        summary = moments_from(0.0F, summary);
        summary.second = choose(summary.second < 0, 0, summary.second);
      }
      to_.summaries[static_cast<Index>(first_channel_ + own) * segments + segment] = summary;
    }
  }

 private:
  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ static int lane() { return threadIdx.x % kWarp; }

  /// Swizzled so that neither a warp's stores nor its loads meet in a bank.
  __device__ float* turned(int row, int column) const {
    return memory_.turned[warp()] + row * kSide + (column ^ row * kLanes ^ column / 32 * 4);
  }

  __device__ void write_eight_rows(const float* sums, int box, const int (&pixels)[2],
                                   float (&summed)[2 * kLanes]) const {
    const int column = lane() % kLanes * kLanes;
    const int own = box * kSide + column;
    const int channel = first_channel_ + own;
    const auto is_real = [&](int row) { return pixels[row] >= 0 && channel < to_.channels; };
    const auto at = [&](int row) { return Index{pixels[row]} * to_.channels + channel; };
    // The result may be in place, so the compiler could move no load ahead of a store.
    Pack<Bf16, kLanes> addend[2]{}, gate[2]{}, x[2]{};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (!is_real(row)) continue;
      if (to_.addend != nullptr) addend[row] = load<kLanes>(to_.addend + at(row));
      if (to_.gate != nullptr) gate[row] = load<kLanes>(to_.gate + at(row));
      if (NormGrad) x[row] = load<kLanes>(to_.norm.x + pixels[row] * to_.norm.x_stride + channel);
    }
    __syncwarp();
#pragma unroll
    for (int eighth = 0; eighth < 8; ++eighth)
      store(turned(lane() / 4, eighth * kLanes + lane() % 4 * 2),
            Pack<float, 2>{sums[4 * eighth], sums[4 * eighth + 1]});
    __syncwarp();

#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (!is_real(row)) continue;
      const Pack<float, 4> halves[2]{load<4>(turned(row * 4 + lane() / kLanes, column)),
                                     load<4>(turned(row * 4 + lane() / kLanes, column + 4))};
      Pack<float, kLanes> values;
      const auto for_lanes = [&](bool needed, const auto& value_of) {
        if (!needed) return;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) values.at[lane] = value_of(lane);
      };
      for_lanes(true, [&](int lane) { return halves[lane / 4][lane % 4]; });
      for_lanes(to_.bias != nullptr, [&](int lane) { return values[lane] + memory_.bias[own + lane]; });
      for_lanes(to_.addend != nullptr, [&](int lane) { return values[lane] + addend[row][lane]; });
      for_lanes(to_.gate != nullptr, [&](int lane) { return choose(gate[row][lane] == 0, 0, values[lane]); });
      for_lanes(to_.relu, [&](int lane) { return choose(values[lane] < 0, 0, values[lane]); });
      const Pack<Bf16, kLanes> stored = store(to_.result + at(row), values);
      if (to_.summaries != nullptr) add_terms(stored, x[row], own, summed);
    }
  }

  __device__ void add_terms(const Pack<Bf16, kLanes>& stored, const Pack<Bf16, kLanes>& x, int own,
                            float (&summed)[2 * kLanes]) const {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (NormGrad) {
        const NormChannel<float> channel{memory_.mean[own + lane], memory_.scale[own + lane],
                                         memory_.shift[own + lane]};
        const float dy = NormActivation<float>{to_.norm.low, to_.norm.high}.gradient(channel.affine(x[lane]),
                                                                                     stored[lane]);
        summed[lane] += dy * (x[lane] - channel.mean);
        summed[kLanes + lane] += dy;
      } else {
        summed[lane] += stored[lane];
        summed[kLanes + lane] += stored[lane] * stored[lane];
      }
    }
  }

  /// The four lanes that share channels each end with a quarter of their sixteen totals.
  __device__ static void add_across_lanes(float (&summed)[2 * kLanes], Pack<float, 4>& totals) {
#pragma unroll
    for (int kept = kLanes; kept >= 4; kept /= 2) {
      const bool upper = (lane() & 2 * kept) != 0;
#pragma unroll
      for (int at = 0; at < kLanes; ++at) {
        if (at >= kept) continue;
        const float low = summed[at];
        const float high = summed[at + kept];
        summed[at] = (upper ? high : low) + __shfl_xor_sync(~0U, upper ? low : high, 2 * kept);
      }
    }
#pragma unroll
    for (int at = 0; at < 4; ++at) totals.at[at] += summed[at];
  }

  const EpilogueOperands& to_;
  EpilogueMemory<Across>& memory_;
  int first_channel_;
  Pack<float, 4> totals_[Across] = {};
};

#endif

}  // namespace tally::cuda::hopper
