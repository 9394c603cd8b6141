// All taps of a vector of channels at once, so each filter crosses the memory bus one time. A transposed 3x3
// filter goes through a tile in the first-level cache.
#include "engine/ops/spread_filter.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/spread_filter.inc"
#undef TALLY_FORMULA

constexpr int kSmallTaps = SpreadLayout::kSmallTaps;
constexpr int64_t kTileRows = 16, kTileColumns = 32;

/// The steps go from one tap to the next.
template <bool Folds, class From, class To>
void run_row(const From* from, int64_t from_step, To* to, int64_t to_step, int64_t columns, float scale) {
  for_each_vector(columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    Floats taps[kTapsRead<Folds>];
    HWY_UNROLL(16)
    for (int tap = 0; tap < kTapsRead<Folds>; ++tap) taps[tap] = load(from + tap * from_step + at, lanes);
    HWY_UNROLL(16)
    for (int tap = 0; tap < kTapsRead<!Folds>; ++tap) {
      store(meeting_taps<Folds>(taps, tap, scale), to + tap * to_step + at, lanes);
    }
  });
}

/// Takes up to kTileRows rows.
template <bool Folds, class Element>
void run_rows(const Operands& operands, const SpreadLayout& layout, int64_t top) {
  float* small = Folds ? operands.output<float>() : operands.input<float>(0);
  Element* large = Folds ? operands.input<Element>(0) : operands.output<Element>();
  const int64_t rows = std::min(kTileRows, layout.rows - top);
  const auto run = [&](int64_t row, int64_t left, int64_t columns, float* taps, int64_t step) HWY_ATTR {
    Element* spread = large + layout.large_at(top + row, 0, left);
    if constexpr (Folds) {
      run_row<Folds>(spread, layout.columns, taps, step, columns, layout.scale());
    } else {
      run_row<Folds>(taps, step, spread, layout.columns, columns, layout.scale());
    }
  };
  if (!layout.transposed) {
    for (int64_t row = 0; row < rows; ++row) {
      run(row, 0, layout.columns, small + layout.small_at(top + row, 0, 0), layout.columns);
    }
    return;
  }

  HWY_ALIGN float tile[kTileRows][kSmallTaps][kTileColumns];
  for (int64_t left = 0; left < layout.columns; left += kTileColumns) {
    const int64_t columns = std::min(kTileColumns, layout.columns - left);
    const auto transpose = [&] {
      for (int64_t column = 0; column < columns; ++column) {
        for (int tap = 0; tap < kSmallTaps; ++tap) {
          float* stored = small + layout.small_at(top, tap, left + column);
          for (int64_t row = 0; row < rows; ++row) {
            Folds ? stored[row] = tile[row][tap][column] : tile[row][tap][column] = stored[row];
          }
        }
      }
    };
    if (!Folds) transpose();
    for (int64_t row = 0; row < rows; ++row) run(row, left, columns, tile[row][0], kTileColumns);
    if (Folds) transpose();
  }
}

Launch prepare_spread(const Node& node, const KernelContext& context) {
  const auto run = with_element(node.as<SpreadAttributes>().dtype, [&]<class Element>(Element) {
    return node.is(kFoldFilter) ? &run_rows<true, Element> : &run_rows<false, Element>;
  });
  return [run, layout = spread_layout(node), team = Team(node, context)](const Operands& operands) {
    team.share(ceil_div(layout.rows, kTileRows), [&](int64_t begin, int64_t end) {
      for (int64_t strip = begin; strip < end; ++strip) run(operands, layout, strip * kTileRows);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_spread);
const RegisterVariant kSpread{
    {.op = &kSpreadFilter, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_spread)}};
const RegisterVariant kFold{
    {.op = &kFoldFilter, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_spread)}};

}  // namespace
}  // namespace tally::cpu
#endif
