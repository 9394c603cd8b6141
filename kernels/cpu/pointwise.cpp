// Runs an expression one instruction at a time over tiles that stay in the first-level cache, so a chain
// reads and writes memory once, and choosing the instruction costs one call for hundreds of elements.
#include "engine/ops/pointwise.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTile = 512;

HWY_INLINE Floats log(Floats x) {
  const Floats zero(0.0F);
  const Floats infinity(kInfinity);
  const Floats limit = choose(x == infinity, x, Floats(std::numeric_limits<float>::quiet_NaN()));
  return choose(hn::And(zero < x, x < infinity), hn::Log(kFloats, x.raw),
                choose(x == zero, zero - infinity, limit));
}

using TileFunction = void (*)(const std::array<const float*, 3>& operands, float* result, int64_t count);

#define TALLY_TILE_FUNCTION(name, arity, formula)                                               \
  void name##_tile(const std::array<const float*, 3>& operands, float* result, int64_t count) { \
    [[maybe_unused]] const Floats one(1.0F), zero(0.0F);                                        \
    const std::array from = operands;                                                           \
    for_each_vector(count, [&](int64_t at, int64_t lanes) TALLY_INLINE {                        \
      [[maybe_unused]] const Floats a = load(from[0] + at, lanes),                              \
                                    b = (arity) > 1 ? load(from[1] + at, lanes) : zero,         \
                                    c = (arity) > 2 ? load(from[2] + at, lanes) : zero;         \
      store(formula, result + at, lanes);                                                       \
    });                                                                                         \
  }
TALLY_SCALAR_FUNCTIONS(TALLY_TILE_FUNCTION)
#undef TALLY_TILE_FUNCTION

#define TALLY_NAME_TILE_FUNCTION(name, arity, formula) name##_tile,
/// In the order of Scalar, which starts with inputs and constants.
constexpr TileFunction kTileFunctions[]{nullptr, nullptr, TALLY_SCALAR_FUNCTIONS(TALLY_NAME_TILE_FUNCTION)};
#undef TALLY_NAME_TILE_FUNCTION

void fill_tile(float* tile, int64_t count, float value) {
  for (int64_t at = 0; at < count; at += kLanes) store(Floats(value), tile + at);
}

/// Where the floats of an input's tile are: in `spare`, unless they can be read in place.
template <class Element>
const float* read_tile(const void* input, int64_t offset, bool repeated, int64_t count, float* spare) {
  const Element* from = static_cast<const Element*>(input) + offset;
  if (repeated) {
    fill_tile(spare, count, static_cast<float>(*from));
  } else if constexpr (std::is_same_v<Element, float>) {
    return from;
  } else {
    convert(from, spare, count);
  }
  return spare;
}

class Evaluator {
 public:
  explicit Evaluator(const Node& node)
      : expression_(node.as<PointwiseAttributes>().expression),
        layout_(broadcast_layout(node)),
        dtype_(node.types[0].dtype),
        width_(layout_.extents.back()),
        tiles_a_row_(ceil_div(width_, kTile)),
        tile_count_(node.types[0].count() / width_ * tiles_a_row_) {
    // In the order of DType.
    constexpr std::array kReaders{read_tile<float>, read_tile<Bfloat16>, read_tile<int32_t>,
                                  read_tile<uint8_t>};
    for (const Tensor& input : node.inputs)
      readers_.push_back(kReaders.at(static_cast<size_t>(input.dtype())));
  }

  int64_t tile_count() const { return tile_count_; }

  void run(const Operands& operands, int64_t first_tile, int64_t end_tile) const {
    HWY_ALIGN float tiles[kMostInstructions][kTile];
    std::array<const float*, kMostInstructions> values{};
    const size_t last = expression_.size() - 1;
    for (size_t index = 0; index <= last; ++index) {
      if (expression_[index].function != Scalar::constant) continue;
      fill_tile(tiles[index], kTile, static_cast<float>(expression_[index].constant));
      values[index] = tiles[index];
    }

    for (int64_t tile = first_tile; tile < end_tile; ++tile) {
      const int64_t row = tile / tiles_a_row_;
      const int64_t column = tile % tiles_a_row_ * kTile;
      const int64_t count = std::min(kTile, width_ - column);
      const int64_t at = row * width_ + column;
      float* wide_output = dtype_ == DType::f32 ? operands.output<float>() + at : nullptr;
      for (size_t index = 0; index <= last; ++index) {
        const auto& [function, from, constant] = expression_[index];
        float* result = tiles[index];
        if (function == Scalar::input) {
          const std::vector<int64_t>& strides = layout_.strides[from[0]];
          values[index] = readers_[from[0]](operands.inputs[from[0]], offset_of(strides, row, column),
                                            strides.back() == 0, count, result);
        } else if (function != Scalar::constant) {
          if (index == last && wide_output != nullptr) result = wide_output;
          kTileFunctions[static_cast<size_t>(function)]({values[from[0]], values[from[1]], values[from[2]]},
                                                        result, count);
          values[index] = result;
        }
      }
      if (wide_output == nullptr) {
        convert(values[last], operands.output<Bfloat16>() + at, count);
      } else if (values[last] != wide_output) {
        convert(values[last], wide_output, count);
      }
    }
  }

 private:
  int64_t offset_of(const std::vector<int64_t>& strides, int64_t row, int64_t column) const {
    int64_t offset = column * strides.back();
    for (auto axis = std::ssize(strides) - 2; axis >= 0; --axis) {
      offset += row % layout_.extents[axis] * strides[axis];
      row /= layout_.extents[axis];
    }
    return offset;
  }

  Expression expression_;
  BroadcastLayout layout_;
  DType dtype_;
  int64_t width_, tiles_a_row_, tile_count_;
  std::vector<decltype(&read_tile<float>)> readers_;
};

Launch prepare_pointwise(const Node& node, const KernelContext& context) {
  return [evaluator = Evaluator(node), team = Team(node, context)](const Operands& operands) {
    team.share(evaluator.tile_count(),
               [&](int64_t begin, int64_t end) { evaluator.run(operands, begin, end); });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_pointwise);
const RegisterVariant kTiles{
    {.op = &kPointwise, .backend = "cpu", .name = "tiles", .prepare = TALLY_BEST_TARGET(prepare_pointwise)}};

}  // namespace
}  // namespace tally::cpu
#endif
