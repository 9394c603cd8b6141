// Batch norm's steps. Rows stream past per-channel factors and sums that stay in the first-level cache. The
// reductions take a thread's rows from the end, which the kernel before left in cache, and so leave their
// start there for the elementwise step that follows. No sum depends on the number of threads.
#include "kernels/common/norm_operands.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/batch_norm.inc"
#undef TALLY_FORMULA

struct Root {
  static HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x.raw); }
};

constexpr int64_t kMostVectors = ColumnSums::kMostColumns / kLanes;

/// One tensor's share of a stretch of channels. The hardware does not see a few channels of wide rows as a
/// stream, so loads fetch ahead themselves.
template <class Element>
class RowReader {
 public:
  RowReader(const Element* first, int64_t stride, int64_t columns)
      : first_(first),
        stride_(stride),
        ahead_(ceil_div(kBytesAhead, columns * int64_t{sizeof(Element)}) * stride) {}

  HWY_INLINE Floats operator()(int64_t row, int64_t at, int64_t lanes) const {
    const Element* from = first_ + row * stride_ + at;
    prefetch_line(from + ahead_);
    return load(from, lanes);
  }

 private:
  static constexpr int64_t kBytesAhead = 4096;

  const Element* first_;
  int64_t stride_, ahead_;
};

template <class Element>
void load_channels(const NormOperands<Element>& part, int64_t start, int64_t columns,
                   NormChannel<Floats>* channels) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    channels[at / kLanes] = norm_channel<Root, Floats>(
        part, [&](const float* values) TALLY_INLINE { return load(values + start + at, columns - at); });
  }
}

/// The parts are taken by value, so that no store can be thought to change them.
template <bool Gradient, class Element>
void map_rows(const NormOperands<Element> part, int64_t begin, int64_t end, int64_t start, int64_t columns) {
  NormChannel<Floats> channels[kMostVectors];
  if (!part.copies()) load_channels(part, start, columns, channels);
  const NormActivation<Floats> activation{Floats(part.low), Floats(part.high)};
  const RowReader x(part.x + start, part.x_stride, columns);
  const RowReader second(part.second == nullptr ? nullptr : part.second + start, part.second_stride, columns);
  for (int64_t row = begin; row < end; ++row) {
    Element* result = part.result + row * part.result_stride + start;
    const auto map = [&](const auto& other) TALLY_INLINE {
      for_each_vector(columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
        store(norm_element<Gradient>(channels[at / kLanes], activation, x(row, at, lanes),
                                     other(row, at, lanes)),
              result + at, lanes);
      });
    };
    if (part.copies()) {
      std::memmove(result, part.x + row * part.x_stride + start, columns * sizeof(Element));
    } else if (!part.is_real(row)) {
      std::fill_n(result, columns, Element{});
    } else if (Gradient || part.second != nullptr) {
      map(second);
    } else {
      map([](int64_t, int64_t, int64_t) TALLY_INLINE { return Floats(0.0F); });
    }
  }
}

template <bool Gradient, class Element>
Launch map_launch(const Node& node, const KernelContext& context) {
  return [binding = NormBinding(node), team = Team(node, context)](const Operands& operands) {
    team.share(binding.layout.rows, [&](int64_t begin, int64_t end) {
      for (const PlacedPart& part : binding.layout.parts) {
        for_each_stretch(part.channels, [&](int64_t start, int64_t columns) {
          map_rows<Gradient>(binding.bind<Element>(operands, part), begin, end, start, columns);
        });
      }
    });
  };
}

/// A reduction summarises chunks of rows, short enough that fp32 sums stay exact, and then merges them.
struct Chunks {
  int64_t rows, count, vectors;

  explicit Chunks(const NormLayout& layout)
      : rows(std::clamp<int64_t>(layout.rows / 64, 64, 512)),
        count(ceil_div(layout.rows, rows)),
        vectors(ceil_div(layout.channels, kLanes)) {}
};

template <bool Gradient, class Element>
void summarize_rows(const NormOperands<Element> part, int64_t begin, int64_t end, int64_t start,
                    int64_t columns, NormSummary<Floats>* summaries) {
  NormChannel<Floats> channels[kMostVectors];
  if (Gradient) load_channels(part, start, columns, channels);
  while (begin < end && !part.is_real(begin)) ++begin;
  for (int64_t at = 0; at < columns; at += kLanes) {
    summaries[at / kLanes] = {Floats(0.0F), Floats(0.0F), Floats(0.0F)};
    if (Gradient) continue;
    channels[at / kLanes].mean =
        begin < end ? load(part.x + begin * part.x_stride + start + at, columns - at) : Floats(0.0F);
  }

  const NormActivation<Floats> activation{Floats(part.low), Floats(part.high)};
  const RowReader read_x(part.x + start, part.x_stride, columns);
  const RowReader read_dy(Gradient ? part.second + start : nullptr, part.second_stride, columns);
  int64_t count = 0;
  for (int64_t row = begin; row < end; ++row) {
    if (!part.is_real(row)) continue;
    ++count;
    for_each_vector(columns, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      const NormChannel<Floats>& channel = channels[at / kLanes];
      NormSummary<Floats>& sums = summaries[at / kLanes];
      const Floats x = read_x(row, at, lanes);
      const Floats distance = x - channel.mean;
      if constexpr (Gradient) {
        const Floats dy = activation.gradient(channel.affine(x), read_dy(row, at, lanes));
        sums.first = multiply_add(dy, distance, sums.first);
        sums.second = sums.second + dy;
      } else {
        sums.first = sums.first + distance;
        sums.second = multiply_add(distance, distance, sums.second);
      }
    });
  }
  for (int64_t vector = 0; vector * kLanes < columns; ++vector) {
    summaries[vector].count = Floats(static_cast<float>(count));
    if (!Gradient) summaries[vector] = moments_from(channels[vector].mean, summaries[vector]);
  }
}

template <bool Gradient, class Element>
void merge_chunks(const NormOperands<Element>& part, const Chunks& chunks, int64_t vector,
                  const Operands& operands) {
  const auto* summaries = static_cast<const NormSummary<Floats>*>(operands.workspace) + vector;
  NormSummary<Floats> all = summaries[0];
  for (int64_t chunk = 1; chunk < chunks.count; ++chunk)
    all = merged<Gradient>(all, summaries[chunk * chunks.vectors]);
  const int64_t at = vector * kLanes;
  const NormSummary<Floats> results = norm_results<Gradient, Root>(
      all, part, [&](const float* values) TALLY_INLINE { return load(values + at, part.channels - at); });
  store(results.first, operands.output<float>(0) + at, part.channels - at);
  store(results.second, operands.output<float>(1) + at, part.channels - at);
  if (!Gradient && vector == 0) *operands.output<float>(2) = hn::GetLane(results.count.raw);
}

template <bool Gradient, class Element>
Launch reduction_launch(const Node& node, const KernelContext& context) {
  return [binding = NormBinding(node), team = Team(node, context)](const Operands& operands) {
    const Chunks chunks(binding.layout);
    const NormOperands<Element> part = binding.bind<Element>(operands, binding.layout.parts[0]);
    team.share(chunks.count, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = end - 1; chunk >= begin; --chunk) {
        auto* summaries = static_cast<NormSummary<Floats>*>(operands.workspace) + chunk * chunks.vectors;
        for_each_stretch(part.channels, [&](int64_t start, int64_t columns) {
          summarize_rows<Gradient>(part, chunk * chunks.rows, std::min(part.rows, (chunk + 1) * chunks.rows),
                                   start, columns, summaries + start / kLanes);
        });
      }
    });
    team.share(chunks.vectors, [&](int64_t begin, int64_t end) {
      for (int64_t vector = begin; vector < end; ++vector)
        merge_chunks<Gradient>(part, chunks, vector, operands);
    });
  };
}

int64_t norm_workspace(const Node& node, const KernelContext&) {
  const Chunks chunks(norm_layout(node));
  return chunks.count * chunks.vectors * int64_t{sizeof(NormSummary<Floats>)};
}

Launch prepare_norm_step(const Node& node, const KernelContext& context) {
  return with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    if (node.is(kNormMoments)) return reduction_launch<false, Element>(node, context);
    if (node.is(kNormWeightGrad)) return reduction_launch<true, Element>(node, context);
    return node.is(kNormalize) ? map_launch<false, Element>(node, context)
                               : map_launch<true, Element>(node, context);
  });
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_norm_step);
HWY_EXPORT(norm_workspace);

int64_t summary_bytes(const Node& node, const KernelContext& context) {
  return HWY_DYNAMIC_DISPATCH(norm_workspace)(node, context);
}

RegisterVariant register_step(const Op& op, decltype(Variant::workspace) workspace = nullptr) {
  return RegisterVariant({.op = &op,
                          .backend = "cpu",
                          .name = "simd",
                          .workspace = workspace,
                          .prepare = TALLY_BEST_TARGET(prepare_norm_step)});
}

[[maybe_unused]] const std::array kSteps{
    register_step(kNormMoments, summary_bytes), register_step(kNormalize),
    register_step(kNormWeightGrad, summary_bytes), register_step(kNormInputGrad)};

}  // namespace
}  // namespace tally::cpu
#endif
