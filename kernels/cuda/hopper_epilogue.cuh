#pragma once

#include "engine/ops/convolution.h"
#include "kernels/cuda/hopper_pipeline.cuh"
#include "kernels/cuda/norm_summaries.cuh"

// What becomes of a convolution's sums. Each warp rounds its sixteen rows of a box, and turns them around in
// shared memory, so that a thread has 16 bytes of four pixels and keeps to the same channels for a norm's
// sums. Few warps do this, so it works on pairs of bf16: an addend is added to the rounded sum, as it would
// be by a kernel of its own.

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
  union OfWarp {
    uint4 turned[16][kLanes];
    alignas(16) float totals[Across][2][kSide];
  } warps[kWarps];
  /// For each of the block's channels.
  alignas(16) float bias[Across * kSide], mean[Across * kSide], scale[Across * kSide], shift[Across * kSide];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// A thread's eight channels of four pixels.
struct Patch {
  static constexpr int kRows = 4;
  uint4 rows[kRows];

  __device__ float at(int row, int lane) const {
    const uint4& words = rows[row];
    const unsigned pair = lane < 4 ? (lane < 2 ? words.x : words.y) : (lane < 6 ? words.z : words.w);
    return __uint_as_float(lane % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
  }

  template <class Combine>
  __device__ void combine(const Patch& other, const Combine& pairs) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const uint4 a = rows[row], b = other.rows[row];
      rows[row] = {pairs(a.x, b.x), pairs(a.y, b.y), pairs(a.z, b.z), pairs(a.w, b.w)};
    }
  }
};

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
    int pixels[Down][Patch::kRows];
#pragma unroll
    for (int at = 0; at < Down * Patch::kRows; ++at)
      pixels[at / 4][at % 4] = pixel_of(at / 4 * kSide + warp() * 16 + at % 4 * 4 + lane() / kLanes);
#pragma unroll
    for (int box = 0; box < Across; ++box) {
      float summed[2 * kLanes] = {};
#pragma unroll
      for (int down = 0; down < Down; ++down) write_box(&sums[down][box * 32], box, pixels[down], summed);
      if (to_.summaries != nullptr) add_across_lanes(summed, totals_[box]);
    }
  }

  /// After the last tile. `rows` is how many there were in all.
  __device__ void summarize(int rows, int segment, int segments) {
    if (to_.summaries == nullptr) return;
    __syncwarp();
#pragma unroll
    for (int box = 0; box < Across; ++box)
      store(
          &memory_.warps[warp()].totals[box][lane() / 16][lane() % kLanes * kLanes + lane() / kLanes % 2 * 4],
          totals_[box]);
    sync_warpgroup();
    for (int own = threadIdx.x; own < Across * kSide && first_channel_ + own < to_.channels;
         own += kWarpgroup) {
      NormSummary<float> summary{0, 0, static_cast<float>(rows)};
#pragma unroll
      for (const auto& of_warp : memory_.warps) {
        summary.first += of_warp.totals[own / kSide][0][own % kSide];
        summary.second += of_warp.totals[own / kSide][1][own % kSide];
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

  __device__ Patch rounded_and_turned(const float* sums, int box) const {
    auto& turned = memory_.warps[warp()].turned;
    const int first_row = lane() / 4;
    const auto put = [&](bool biased) {
#pragma unroll
      for (int pair = 0; pair < 16; ++pair) {
        const int eighth = pair / 2;
        Pack<float, 2> values{sums[2 * pair], sums[2 * pair + 1]};
        if (biased) {
          const Pack<float, 2> bias = load<2>(&memory_.bias[box * kSide + eighth * kLanes + lane() % 4 * 2]);
          values = {values[0] + bias[0], values[1] + bias[1]};
        }
        // Swizzled so that neither a warp's stores nor its loads meet in a bank.
        reinterpret_cast<unsigned*>(&turned[first_row + pair % 2 * 8][eighth ^ first_row])[lane() % 4] =
            round_pair(values[0], values[1]);
      }
    };
    __syncwarp();
    if (to_.bias != nullptr) {
      put(true);
    } else {
      put(false);
    }
    __syncwarp();
    Patch patch;
#pragma unroll
    for (int own = 0; own < Patch::kRows; ++own) {
      const int row = own * 4 + lane() / kLanes;
      patch.rows[own] = turned[row][lane() % kLanes ^ row % 8];
    }
    return patch;
  }

  __device__ void write_box(const float* sums, int box, const int (&pixels)[Patch::kRows],
                            float (&summed)[2 * kLanes]) const {
    const int own = box * kSide + lane() % kLanes * kLanes;
    const int channel = first_channel_ + own;
    const auto is_real = [&](int row) { return pixels[row] >= 0 && channel < to_.channels; };
    const auto fetch = [&](const Bf16* tensor, int stride) {
      Patch patch{};
#pragma unroll
      for (int row = 0; row < Patch::kRows; ++row) {
        if (tensor != nullptr && is_real(row))
          patch.rows[row] = *reinterpret_cast<const uint4*>(tensor + channel + Index{pixels[row]} * stride);
      }
      return patch;
    };
    const Patch x = fetch(NormGrad ? to_.norm.x : nullptr, to_.norm.x_stride);
    Patch result;
    if (to_.addend == nullptr && to_.gate == nullptr) {
      result = rounded_and_turned(sums, box);
    } else {
      const Patch addend = fetch(to_.addend, to_.channels);
      const Patch gate = fetch(to_.gate, to_.channels);
      result = rounded_and_turned(sums, box);
      result.combine(addend, [](unsigned a, unsigned b) { return add_pairs(a, b); });
      if (to_.gate != nullptr)
        result.combine(gate, [](unsigned a, unsigned b) { return a & nonzero_in_pair(b); });
    }
    if (to_.relu) result.combine(result, [](unsigned a, unsigned) { return relu_of_pair(a); });
#pragma unroll
    for (int row = 0; row < Patch::kRows; ++row) {
      if (is_real(row)) {
        *reinterpret_cast<uint4*>(to_.result + channel + Index{pixels[row]} * to_.channels) =
            result.rows[row];
      } else {
        result.rows[row] = {};
      }
    }
    if (to_.summaries == nullptr) return;
    if (NormGrad && (to_.norm.low > -INFINITY || to_.norm.high < INFINITY)) {
      add_terms<true>(result, x, own, summed);
    } else {
      add_terms<false>(result, x, own, summed);
    }
  }

  template <bool Activated>
  __device__ void add_terms(const Patch& result, const Patch& x, int own, float (&summed)[2 * kLanes]) const {
#pragma unroll
    for (int first = 0; first < kLanes; first += 4) {
      const auto mean = load<4>(&memory_.mean[own + first]), scale = load<4>(&memory_.scale[own + first]),
                 shift = load<4>(&memory_.shift[own + first]);
#pragma unroll
      for (int term = 0; term < 4 * Patch::kRows; ++term) {
        const int row = term / 4, lane = first + term % 4;
        const NormChannel<float> channel{mean[term % 4], scale[term % 4], shift[term % 4]};
        float value = result.at(row, lane);
        if (Activated)
          value = NormActivation<float>{to_.norm.low, to_.norm.high}.gradient(channel.affine(x.at(row, lane)),
                                                                              value);
        summed[lane] += NormGrad ? value * (x.at(row, lane) - channel.mean) : value;
        summed[kLanes + lane] += NormGrad ? value : value * value;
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
