// Pooling and its adjoint: each result is gathered in a register from the pixels that reach it, and stored
// once.
#include "kernels/common/pooling.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void store_taps(Floats taps, uint8_t* to, int64_t lanes) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  uint8_t narrow[kLanes];
  hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(hn::RebindToSigned<FloatTag>(), taps.raw)), bytes, narrow);
  std::memcpy(to, narrow, lanes);
}

/// Vectors of one pixel from channel `at` on, each of `lanes` channels. Several at once share the walk over
/// the window. `first` is where the pixel starts in the result.
template <Gathering How, class Element, int Vectors>
HWY_INLINE void gather_vectors(const PoolingGeometry& geometry, const PoolingGeometry::Pixel& pixel,
                               const Operands& operands, int64_t first, int64_t at, int64_t lanes) {
  Floats totals[Vectors];
  Floats winners[Vectors];
  for (int vector = 0; vector < Vectors; ++vector) {
    totals[vector] = Floats(How == Gathering::largest ? -INFINITY : 0.0F);
    winners[vector] = Floats(static_cast<float>(geometry.tap(pixel, pixel.rows.begin, pixel.columns.begin)));
  }
  for (int row = pixel.rows.begin; row < pixel.rows.end; ++row) {
    for (int column = pixel.columns.begin; column < pixel.columns.end; ++column) {
      const int64_t from = geometry.offset(pixel, row, column) + at;
      const Floats tap(static_cast<float>(geometry.tap(pixel, row, column)));
      HWY_UNROLL(4)
      for (int vector = 0; vector < Vectors; ++vector) {
        const Floats value = load(operands.input<Element>(0) + from + vector * kLanes, lanes);
        Floats& total = totals[vector];
        if constexpr (How == Gathering::largest) {
          const Mask wins = hn::Or(total < value, hn::IsNaN(value.raw));
          total = choose(wins, value, total);
          winners[vector] = choose(wins, tap, winners[vector]);
        } else if constexpr (How == Gathering::named_taps) {
          const uint8_t* named = operands.input<uint8_t>(1) + (geometry.down.unpools ? from : first + at);
          total = choose(load(named + vector * kLanes, lanes) == tap, total + value, total);
        } else {
          total = total + value;
        }
      }
    }
  }
  HWY_UNROLL(4)
  for (int vector = 0; vector < Vectors; ++vector) {
    const int64_t to = first + at + vector * kLanes;
    store(totals[vector] * Floats(geometry.scale), operands.output<Element>() + to, lanes);
    if constexpr (How == Gathering::largest)
      store_taps(winners[vector], operands.output<uint8_t>(1) + to, lanes);
  }
}

/// `line` counts the result's rows through all images.
template <Gathering How, class Element>
void gather_line(const PoolingGeometry geometry, const Operands& operands, int64_t line) {
  constexpr int kVectors = 4;
  const int64_t image = line / geometry.down.result;
  const auto row = static_cast<int>(line % geometry.down.result);
  const int64_t grouped = geometry.channels / (kVectors * kLanes) * (kVectors * kLanes);
  for (int column = 0; column < geometry.across.result; ++column) {
    const PoolingGeometry::Pixel pixel = geometry.pixel(image, row, column);
    const int64_t first = (line * geometry.across.result + column) * geometry.channels;
    for (int64_t at = 0; at < grouped; at += kVectors * kLanes) {
      gather_vectors<How, Element, kVectors>(geometry, pixel, operands, first, at, kLanes);
    }
    for_each_vector(geometry.channels - grouped, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      gather_vectors<How, Element, 1>(geometry, pixel, operands, first, grouped + at, lanes);
    });
  }
}

Launch prepare_pooling(const Node& node, const KernelContext& context) {
  const auto gather = with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    if (node.is(kMaxPool)) return &gather_line<Gathering::largest, Element>;
    return node.inputs.size() > 1 ? &gather_line<Gathering::named_taps, Element>
                                  : &gather_line<Gathering::sum, Element>;
  });
  return [gather, geometry = PoolingGeometry(node), team = Team(node, context)](const Operands& operands) {
    team.share(geometry.batch * geometry.down.result, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) gather(geometry, operands, line);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_pooling);

RegisterVariant register_pooling(const Op& op) {
  return RegisterVariant(
      {.op = &op,
       .backend = "cpu",
       .name = "simd",
       .supports = [](const Node& node, const KernelContext&) { return PoolingGeometry::fits(node); },
       .prepare = TALLY_BEST_TARGET(prepare_pooling)});
}

[[maybe_unused]] const std::array kPooling{register_pooling(kMaxPool), register_pooling(kSumPool),
                                           register_pooling(kUnpool)};

}  // namespace
}  // namespace tally::cpu
#endif
