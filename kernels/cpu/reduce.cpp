// Reductions of one axis. Along the last axis a thread takes whole rows; along any other it takes stretches
// of columns and streams the rows past them. No sum depends on the number of threads.
#include "engine/ops/reduce.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

/// As wide as leaves a stretch for each thread, since short runs of a row defeat the prefetcher.
int64_t stretch_for(const AxisView& view, int64_t threads) {
  constexpr int64_t kLeast = 128, kCacheLineColumns = 16;
  const int64_t stretches =
      round_up(ceil_div(view.inner, ColumnSums::kMostColumns), ceil_div(threads, view.outer));
  return std::max(kLeast, round_up(ceil_div(view.inner, stretches), kCacheLineColumns));
}

/// Adds up `term(row, at, lanes)` in two levels, which keeps the error of a long sum small.
template <class Term>
HWY_INLINE void add_rows(ColumnSums& total, int64_t rows, int64_t columns, const Term& term) {
  constexpr int64_t kGroup = 256;
  for (int64_t first = 0; first < rows; first += kGroup) {
    ColumnSums group(columns);
    for (int64_t row = first; row < std::min(rows, first + kGroup); ++row) {
      group.add([&](int64_t at, int64_t lanes) TALLY_INLINE { return term(row, at, lanes); });
    }
    total.add([&](int64_t at, int64_t) TALLY_INLINE { return load(group.data() + at); });
  }
}

struct Sum {
  template <class Element>
  static double of_row(const Element* x, int64_t count) {
    return sum_over(count, [&](int64_t at, int64_t lanes) TALLY_INLINE { return load(x + at, lanes); });
  }

  template <class Element>
  static void of_columns(const Element* x, const AxisView& view, int64_t columns, float* results) {
    ColumnSums sums(columns);
    add_rows(sums, view.length, columns, [&](int64_t row, int64_t at, int64_t lanes) TALLY_INLINE {
      return load(x + row * view.inner + at, lanes);
    });
    std::copy_n(sums.data(), columns, results);
  }
};

struct LogSumExp {
  template <class Element>
  static double of_row(const Element* x, int64_t count) {
    return normalizer_of(x, count).logarithm();
  }

  template <class Element>
  static void of_columns(const Element* x, const AxisView& view, int64_t columns, float* results) {
    for_each_vector(columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      Floats largest(-kInfinity);
      for (int64_t row = 0; row < view.length; ++row) {
        largest = hn::Max(largest.raw, load(x + row * view.inner + at, lanes).raw);
      }
      store(safe_shift(largest), results + at);
    });
    ColumnSums sums(columns);
    add_rows(sums, view.length, columns, [&](int64_t row, int64_t at, int64_t lanes) TALLY_INLINE {
      return exp(load(x + row * view.inner + at, lanes) - load(results + at));
    });
    for (int64_t at = 0; at < columns; ++at) results[at] += std::log(sums.data()[at]);
  }
};

template <class Reduction, class Element>
Launch reduction_launch(const Node& node, const KernelContext& context) {
  return [view = view_around(node.inputs[0].shape(), node.as<ReduceAttributes>().axis),
          dtype = node.types[0].dtype, team = Team(node, context)](const Operands& operands) {
    const int64_t stretch = stretch_for(view, team.size());
    const int64_t stretches = ceil_div(view.inner, stretch);
    team.share(view.outer * stretches, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slab = task / stretches;
        const int64_t start = task % stretches * stretch;
        const int64_t columns = std::min(stretch, view.inner - start);
        const Element* x = operands.input<Element>(0) + slab * view.length * view.inner + start;
        float results[ColumnSums::kMostColumns];
        if (view.inner == 1) {
          results[0] = static_cast<float>(Reduction::of_row(x, view.length));
        } else {
          Reduction::of_columns(x, view, columns, results);
        }
        with_element(dtype, [&]<class Result>(Result) {
          convert(results, operands.output<Result>() + slab * view.inner + start, columns);
        });
      }
    });
  };
}

Launch prepare_reduction(const Node& node, const KernelContext& context) {
  return with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    return node.is(kSum) ? reduction_launch<Sum, Element>(node, context)
                         : reduction_launch<LogSumExp, Element>(node, context);
  });
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_reduction);
const RegisterVariant kSumVariant{
    {.op = &kSum, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_reduction)}};
const RegisterVariant kLogSumExpVariant{
    {.op = &kLogSumExp, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_reduction)}};

}  // namespace
}  // namespace tally::cpu
#endif
