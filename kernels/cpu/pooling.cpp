// Pooling and its adjoint: each result is gathered in a register from the pixels that reach it, and stored
// once.
#include "kernels/common/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pooling.cpp"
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

/// `line` counts the result's rows through all images.
template <Gathering How, class Element>
void gather_line(const PoolingGeometry geometry, const Operands& operands, int64_t line) {
  const Element* source = operands.input<Element>(0);
  Element* results = operands.output<Element>();
  const uint8_t* named = How == Gathering::named_taps ? operands.input<uint8_t>(1) : nullptr;
  uint8_t* winners = How == Gathering::largest ? operands.output<uint8_t>(1) : nullptr;
  const int64_t image = line / geometry.down.result;
  const auto result_row = static_cast<int>(line % geometry.down.result);

  for (int result_column = 0; result_column < geometry.across.result; ++result_column) {
    const PoolingGeometry::Pixel pixel = geometry.pixel(image, result_row, result_column);
    const int64_t first = (line * geometry.across.result + result_column) * geometry.channels;
    for_each_vector(geometry.channels, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      Floats total(How == Gathering::largest ? -INFINITY : 0.0F);
      Floats winner(static_cast<float>(geometry.tap(pixel, pixel.rows.begin, pixel.columns.begin)));
      for (int row = pixel.rows.begin; row < pixel.rows.end; ++row) {
        for (int column = pixel.columns.begin; column < pixel.columns.end; ++column) {
          const int64_t from = geometry.offset(pixel, row, column) + at;
          const Floats value = load(source + from, lanes);
          const Floats tap(static_cast<float>(geometry.tap(pixel, row, column)));
          if constexpr (How == Gathering::largest) {
            const Mask wins = hn::Or(total < value, hn::IsNaN(value.raw));
            total = choose(wins, value, total);
            winner = choose(wins, tap, winner);
          } else if constexpr (How == Gathering::named_taps) {
            const Floats wanted = load(named + (geometry.down.unpools ? from : first + at), lanes);
            total = choose(wanted == tap, total + value, total);
          } else {
            total = total + value;
          }
        }
      }
      store(total * Floats(geometry.scale), results + first + at, lanes);
      if constexpr (How == Gathering::largest) store_taps(winner, winners + first + at, lanes);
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
