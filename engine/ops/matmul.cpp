#include "engine/ops/matmul.h"

#include <numeric>

#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

using Addend = MatmulDimensions::Addend;

Types infer(const Node& node) {
  const MatmulDimensions dimensions = matmul_dimensions(node);
  return {{node.as<MatmulAttributes>().dtype, {dimensions.rows, dimensions.columns}}};
}

Tensors gradient(const Node& node, const Tensors& output_gradients) {
  const auto& attributes = node.as<MatmulAttributes>();
  require(!attributes.panels, "a packed product has no gradient; differentiate first");
  const bool ta = attributes.transpose_a;
  const bool tb = attributes.transpose_b;
  const Tensor dy = cast(output_gradients[0], node.inputs[0].dtype());
  Tensors gradients;
  for (size_t term = 0; std::cmp_less(term, attributes.terms); ++term) {
    const Tensor& a = node.inputs[2 * term];
    const Tensor& b = node.inputs[2 * term + 1];
    gradients.push_back(ta ? matmul(b, dy, {tb, true}) : matmul(dy, b, {false, !tb}));
    gradients.push_back(tb ? matmul(dy, a, {true, ta}) : matmul(a, dy, {!ta, false}));
  }
  if (gradients.size() < node.inputs.size()) {
    gradients.push_back(sum_to(output_gradients[0], node.inputs.back().shape()));
  }
  return gradients;
}

std::vector<int> summed_inputs(const Node& node) {
  const auto& attributes = node.as<MatmulAttributes>();
  if (node.inputs.size() == 2 && attributes.transpose_a && !attributes.transpose_b && !attributes.panels) {
    return {0, 1};
  }
  return {};
}

std::optional<int> reusable_input(const Node& node) {
  if (matmul_dimensions(node).addend != Addend::full) return std::nullopt;
  return static_cast<int>(node.inputs.size()) - 1;
}

Types infer_pack(const Node& node) {
  const auto& attributes = node.as<PackAttributes>();
  const Tensor& b = node.inputs[0];
  require(b.rank() == 2 && is_floating(b.dtype()), "only a floating matrix can be packed");
  return {
      attributes.layout.type_for(b.dim(attributes.transposed ? 1 : 0), b.dim(attributes.transposed ? 0 : 1))};
}

}  // namespace

const Op kMatmul{
    .name = "matmul",
    .infer = infer,
    .gradient = gradient,
    .flops = [](const Node& node) { return matmul_dimensions(node).flops(); },
    .summed_inputs = summed_inputs,
    .reusable_input = reusable_input,
};

const Op kPackPanels{.name = "pack_panels", .infer = infer_pack, .flops = no_flops};

TensorType PanelLayout::type_for(int64_t depth, int64_t columns) const {
  return {storage, {ceil_div(columns, width), round_up(depth, depth_multiple) / group, width, group}};
}

std::string PanelLayout::text() const { return fmt::format("panels {}x{}", width, group); }

std::string MatmulAttributes::text() const {
  return fmt::format("{}{}{}", transpose_a ? 't' : 'n', transpose_b ? 't' : 'n',
                     panels ? " " + panels->text() : "");
}

std::string PackAttributes::text() const {
  return fmt::format("{} {} {}", transposed ? 't' : 'n', layout.text(), rounding);
}

double MatmulDimensions::flops() const {
  return 2.0 * static_cast<double>(rows * columns) *
         static_cast<double>(std::reduce(depths.begin(), depths.end()));
}

MatmulDimensions matmul_dimensions(const MatmulAttributes& attributes, std::span<const Tensor> inputs) {
  const size_t operands = 2 * static_cast<size_t>(attributes.terms);
  require(operands > 0 && (inputs.size() == operands || inputs.size() == operands + 1), "wrong input count");
  const DType dtype = inputs[0].dtype();
  require(is_floating(dtype) && inputs[0].rank() == 2 && inputs[1].rank() >= 2, "needs floating matrices");
  require(attributes.dtype == dtype || attributes.dtype == DType::f32, "the result cannot be narrower");

  const int64_t rows = inputs[0].dim(attributes.transpose_a ? 1 : 0);
  const int64_t columns =
      attributes.panels ? attributes.packed_columns : inputs[1].dim(attributes.transpose_b ? 0 : 1);
  const auto matrix = [&](int64_t first, int64_t second, bool transposed) {
    return TensorType{dtype, transposed ? Shape{second, first} : Shape{first, second}};
  };
  MatmulDimensions dimensions{rows, columns, {}, Addend::none};
  for (size_t a = 0; a < operands; a += 2) {
    const int64_t depth = inputs[a].type().count() / rows;
    const TensorType b = attributes.panels ? attributes.panels->type_for(depth, columns)
                                           : matrix(depth, columns, attributes.transpose_b);
    require(inputs[a].type() == matrix(rows, depth, attributes.transpose_a) && inputs[a + 1].type() == b,
            "{} and {} do not multiply", inputs[a].type(), inputs[a + 1].type());
    dimensions.depths.push_back(depth);
  }
  if (inputs.size() > operands) {
    const Tensor& addend = inputs.back();
    dimensions.addend = addend.rank() == 1 ? Addend::bias : Addend::full;
    const TensorType expected{attributes.dtype, addend.rank() == 1 ? Shape{columns} : Shape{rows, columns}};
    require(addend.type() == expected, "the addend must be {}", expected);
  }
  return dimensions;
}

MatmulDimensions matmul_dimensions(const Node& matmul) {
  return matmul_dimensions(matmul.as<MatmulAttributes>(), matmul.inputs);
}

Tensor matmul(Tensor a, Tensor b, Transposed transposed) {
  return record(
             kMatmul, {a, b},
             MatmulAttributes{.transpose_a = transposed.a, .transpose_b = transposed.b, .dtype = a.dtype()})
      .output();
}

Tensor linear(Tensor x, Tensor weight, Tensor addend) {
  Tensors inputs{x, weight};
  if (addend) inputs.push_back(addend);
  return record(kMatmul, inputs, MatmulAttributes{.transpose_b = true, .dtype = x.dtype()}).output();
}

}  // namespace tally
