#include "kernels/cpu/matmul/microkernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/microkernel.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr int64_t kWidth = kVectors * kLanes;
constexpr int64_t kCacheLine = 64;

template <int kGroup>
HWY_INLINE Floats accumulate(Floats left, Floats right, Floats sum) {
  if constexpr (kGroup == 1) {
    return multiply_add(left, right, sum);
  } else {
    const hn::Repartition<hwy::bfloat16_t, FloatTag> pairs;
    auto other = hn::Zero(kFloats);
    const auto first = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(pairs, left.raw),
                                                     hn::BitCast(pairs, right.raw), sum.raw, other);
    return HWY_NATIVE_DOT_BF16 ? first : hn::RearrangeToOddPlusEven(first, other);
  }
}

void prefetch_rows(const MatrixView& matrix, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto* start = static_cast<const std::byte*>(matrix.at(row, 0).data);
    for (int64_t at = 0; at < kWidth * size_of(matrix.dtype); at += kCacheLine)
      __builtin_prefetch(start + at);
  }
}

template <int kGroup, int kRows>
void sum_products(const Tile& tile, float* results) {
  constexpr int kSteps = 4;
  // Enough to bring in the next panel during eight tiles.
  constexpr int kPrefetches = std::max<int>(1, kWidth / 32);
  const Word* left = tile.left;
  const Word* right = tile.right;
  const auto* upcoming = static_cast<const std::byte*>(tile.upcoming);
  const int64_t advance =
      std::min(kCacheLine, ceil_div(tile.upcoming_bytes, tile.depth / kSteps * kPrefetches));

  Floats sums[kRows * kVectors];
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = Floats(0.0F);
  for (const Word* end = left + tile.depth; left != end;) {
#pragma GCC unroll 2
    for (int line = 0; line < kPrefetches; ++line, upcoming += advance) __builtin_prefetch(upcoming, 0, 2);
#pragma GCC unroll 4
    for (int step = 0; step < kSteps; ++step, ++left, right += kWidth) {
      Floats across[kVectors];
#pragma GCC unroll 4
      for (int vector = 0; vector < kVectors; ++vector) across[vector] = load(right + vector * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Floats down(left[row * kLeftStride]);
#pragma GCC unroll 4
        for (int vector = 0; vector < kVectors; ++vector) {
          Floats& sum = sums[row * kVectors + vector];
          sum = accumulate<kGroup>(down, across[vector], sum);
        }
      }
    }
  }
#pragma GCC unroll 24
  for (int index = 0; index < kRows * kVectors; ++index) store(sums[index], results + index * kLanes);
}

template <class Addend, class Result>
void write_tile(const Tile tile, const float* sums) {
  const auto* addend = static_cast<const Addend*>(tile.addend.data);
  auto* result = static_cast<Result*>(tile.result.data);
  for (int64_t row = 0; row < tile.rows; ++row) {
    for_each_vector(tile.columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      Floats sum = load(sums + row * kWidth + at);
      if (addend != nullptr) sum = sum + load(addend + row * tile.addend.stride + at, lanes);
      store(sum, result + row * tile.result.stride + at, lanes);
    });
  }
}

template <int kGroup>
void multiply(const Tile& tile) {
  static constexpr std::array<void (*)(const Tile&, float*), kMostTileRows> kByRows{
      sum_products<kGroup, 1>, sum_products<kGroup, 2>, sum_products<kGroup, 3>,
      sum_products<kGroup, 4>, sum_products<kGroup, 5>, sum_products<kGroup, 6>};
  prefetch_rows(tile.result, tile.rows);
  if (tile.addend.data != nullptr && tile.addend.data != tile.result.data)
    prefetch_rows(tile.addend, tile.rows);
  HWY_ALIGN float sums[kMostTileRows * kWidth];
  kByRows[tile.rows - 1](tile, sums);
  with_element(tile.addend.dtype, [&]<class Addend>(Addend) {
    with_element(tile.result.dtype, [&]<class Result>(Result) { write_tile<Addend, Result>(tile, sums); });
  });
}

template <int kGroup>
double spin(int64_t rounds) {
  constexpr int kSums = kMostTileRows * kVectors;
  // Volatile, so that the compiler can neither merge the sums nor drop them.
  volatile float unknown = 1;
  const Floats factor(unknown);
  Floats sums[kSums];
#pragma GCC unroll 24
  for (Floats& sum : sums) sum = Floats(unknown);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Floats& sum : sums) sum = accumulate<kGroup>(factor, factor, sum);
  }
#pragma GCC unroll 24
  for (const Floats& sum : sums) unknown = hn::GetLane(sum.raw);
  return 2.0 * kGroup * kLanes * kSums * static_cast<double>(rounds);
}

Microkernel microkernel_of(int64_t group) {
  return group == 1 ? Microkernel{kWidth, 1, multiply<1>, spin<1>}
                    : Microkernel{kWidth, 2, multiply<2>, spin<2>};
}

bool has_pair_instructions() { return HWY_NATIVE_DOT_BF16 != 0; }
const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(microkernel_of);
HWY_EXPORT(has_pair_instructions);
HWY_EXPORT(target_name);

}  // namespace

Microkernel microkernel(int64_t group) { return HWY_DYNAMIC_DISPATCH(microkernel_of)(group); }

Microkernel best_microkernel(DType operands) {
  return microkernel(operands == DType::bf16 && HWY_DYNAMIC_DISPATCH(has_pair_instructions)() ? 2 : 1);
}

const char* simd_target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tally::cpu
#endif
