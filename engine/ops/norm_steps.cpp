#include "engine/ops/norm_steps.h"

#include <algorithm>

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

using enum NormInput;

int inputs_a_part(const Node& node) {
  NormInput last = count;
  if (node.is(kNormMoments)) last = x;
  if (node.is(kNormalize)) last = bias;
  if (node.is(kNormWeightGrad)) last = dy;
  return static_cast<int>(last) + 1;
}

bool is_reduction(const Node& node) { return node.is(kNormMoments) || node.is(kNormWeightGrad); }

Types infer(const Node& node) {
  const NormLayout layout = norm_layout(node);
  const auto with_channels = [&](int64_t channels) {
    TensorType type = node.inputs[0].type();
    type.shape.back() = channels;
    return type;
  };
  for (const PlacedPart& part : layout.parts) {
    for (int index = 0; index < part.input_count; ++index) {
      const auto role = static_cast<NormInput>(index);
      const Tensor& input = node.inputs[part.input(role)];
      TensorType expected{DType::f32, role == count ? Shape{} : Shape{part.channels}};
      if (role == x || role == dy) {
        const int64_t end = (role == x ? part.x_start : part.dy_start) + part.channels;
        expected = with_channels(std::max(end, input.type().count() / layout.rows));
      }
      require(input.type() == expected, "input {} must be {}", part.input(role), expected);
    }
  }
  const TensorType result = with_channels(layout.channels);
  require(layout.residual < 0 || (node.is(kNormalize) && node.inputs[layout.residual].type() == result),
          "the residual must be {}", result);
  require(layout.mask < 0 || (node.inputs[layout.mask].dtype() == DType::i32 &&
                              node.inputs[layout.mask].type().count() == layout.rows),
          "the mask must have one i32 flag for each of {} rows", layout.rows);
  const bool is_plain = layout.parts.size() == 1 && !layout.parts[0].copies;
  require(is_plain || (!is_reduction(node) && layout.residual < 0 && layout.mask < 0),
          "only an elementwise step with no residual or mask can copy or join");

  const TensorType by_channel{DType::f32, {layout.channels}};
  if (node.is(kNormMoments)) return {by_channel, by_channel, {}};
  return is_reduction(node) ? Types{by_channel, by_channel} : Types{result};
}

/// One part in simple ops, on f32 matrices of rows by channels.
struct PlainPart {
  const NormAttributes& attributes;
  const NormLayout& layout;
  const PlacedPart& part;
  const Tensors& inputs;

  Tensor operator[](NormInput role) const {
    const Tensor input = inputs[part.input(role)];
    if (role != x && role != dy) return input;
    return stretch(input, role == x ? part.x_start : part.dy_start);
  }

  Tensor stretch(Tensor whole, int64_t start) const {
    const int64_t width = whole.shape().back();
    std::vector lengths{start, part.channels, width - start - part.channels};
    std::erase(lengths, 0);
    return cast(split(reshape(whole, {layout.rows, width}), lengths, 1)[start > 0 ? 1 : 0], DType::f32);
  }

  Tensor flags() const { return reshape(inputs[layout.mask], {layout.rows, 1}); }
  Tensor masked(Tensor rows) const { return layout.mask < 0 ? rows : select(flags(), rows, 0.0); }
  Tensor deviation() const { return sqrt((*this)[variance] + attributes.epsilon); }
  Tensor standardized() const { return ((*this)[x] - (*this)[mean]) / deviation(); }
  Tensor affine() const { return standardized() * (*this)[weight] + (*this)[bias]; }

  Tensor passed_gradient() const {
    const auto [low, high] = attributes.activation;
    if (attributes.activation == Activation{}) return (*this)[dy];
    const Tensor value = affine();
    return select(less(low, value) * less(value, high), (*this)[dy], 0.0);
  }

  Tensors moments() const {
    const Tensor rows = layout.mask < 0 ? full(inputs[0].graph(), {}, static_cast<double>(layout.rows))
                                        : maximum(sum(select(flags(), 1.0, 0.0)), 1.0);
    const Tensor center = sum(masked((*this)[x]), 0) / rows;
    const Tensor distance = masked((*this)[x] - center);
    return {center, sum(distance * distance, 0) / rows, rows};
  }

  Tensor normalized() const {
    const Tensor value = layout.residual < 0 ? affine() : affine() + stretch(inputs[layout.residual], 0);
    return masked(activate(value, attributes.activation));
  }

  Tensors weight_gradients() const {
    const Tensor gradient = passed_gradient();
    return {sum(masked(gradient * standardized()), 0), sum(masked(gradient), 0)};
  }

  Tensor input_gradient() const {
    const Tensor through_statistics =
        ((*this)[bias_gradient] + standardized() * (*this)[weight_gradient]) / (*this)[count];
    return masked((passed_gradient() - through_statistics) * ((*this)[weight] / deviation()));
  }
};

Tensors decompose(const Node& node, const Tensors& inputs) {
  const NormLayout layout = norm_layout(node);
  Tensors results;
  for (const PlacedPart& part : layout.parts) {
    const PlainPart plain{node.as<NormAttributes>(), layout, part, inputs};
    if (is_reduction(node)) return node.is(kNormMoments) ? plain.moments() : plain.weight_gradients();
    if (part.copies) {
      results.push_back(plain[x]);
    } else {
      results.push_back(node.is(kNormalize) ? plain.normalized() : plain.input_gradient());
    }
  }
  return {reshape(cast(concat(results, 1), node.types[0].dtype), node.types[0].shape)};
}

double element_count_of(const Node& node) {
  const NormLayout layout = norm_layout(node);
  return static_cast<double>(layout.rows * layout.channels);
}

double bytes(const Node& node) {
  const bool reads_second = node.as<NormAttributes>().residual || inputs_a_part(node) > static_cast<int>(dy);
  const int passes = 1 + static_cast<int>(reads_second) + static_cast<int>(!is_reduction(node));
  return element_count_of(node) * static_cast<double>(passes * size_of(node.inputs[0].dtype()));
}

std::optional<int> reusable_input(const Node& node) {
  const NormLayout layout = norm_layout(node);
  if (is_reduction(node) || layout.parts.size() > 1) return std::nullopt;
  const PlacedPart& part = layout.parts[0];
  const int input = layout.residual >= 0 ? layout.residual : part.input(part.has(dy) ? dy : x);
  return node.inputs[input].type() == node.types[0] ? std::optional(input) : std::nullopt;
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  for (const PlacedPart& part : norm_layout(node).parts) {
    if (part.has(variance) && input == part.input(variance)) return ValueRange{0.1, 1};
    if (part.has(count) && input == part.input(count)) return ValueRange{2, 9};
  }
  return std::nullopt;
}

template <int FlopsAnElement>
constexpr Op norm_step(std::string_view name) {
  return {.name = name,
          .infer = infer,
          .decompose = decompose,
          .flops = [](const Node& node) { return FlopsAnElement * element_count_of(node); },
          .bytes = bytes,
          .reusable_input = reusable_input,
          .input_range = input_range};
}

}  // namespace

const Op kNormMoments = norm_step<4>("norm_moments");
const Op kNormalize = norm_step<4>("normalize");
const Op kNormWeightGrad = norm_step<4>("norm_weight_grad");
const Op kNormInputGrad = norm_step<5>("norm_input_grad");

std::string NormAttributes::text() const {
  std::string text = fmt::format("{} [{},{}]{}{}", epsilon, activation.low, activation.high,
                                 residual ? " residual" : "", masked ? " masked" : "");
  for (const NormPart& part : parts) {
    text +=
        fmt::format(" {}{}@{},{}", part.copies ? "copy " : "", part.channels, part.x_start, part.dy_start);
  }
  return text;
}

NormLayout norm_layout(const Node& node) {
  const auto& attributes = node.as<NormAttributes>();
  const Tensor& first = node.inputs.at(0);
  require(is_floating(first.dtype()) && first.rank() > 0, "needs a floating tensor with channels");
  require(!attributes.parts.empty() && attributes.parts.size() <= NormAttributes::kMostParts,
          "needs 1 to {} parts", NormAttributes::kMostParts);
  NormLayout layout{.rows = first.type().count() / first.shape().back(), .channels = 0};
  int next = 0;
  for (const NormPart& part : attributes.parts) {
    layout.parts.push_back({part, next, part.copies ? 1 : inputs_a_part(node), layout.channels});
    next += layout.parts.back().input_count;
    layout.channels += part.channels;
  }
  if (attributes.residual) layout.residual = next++;
  if (attributes.masked) layout.mask = next++;
  require(std::ssize(node.inputs) == next, "wrong input count");
  return layout;
}

}  // namespace tally
