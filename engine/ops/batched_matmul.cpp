#include "engine/ops/batched_matmul.h"

#include "engine/ops/layout.h"

namespace tally {
namespace {

Transposed transposed_of(const Node& node) { return node.as<BatchedMatmulAttributes>().transposed; }

Types infer(const Node& node) {
  require(node.inputs.size() == 2, "wrong input count");
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  require(is_floating(a.dtype()) && b.dtype() == a.dtype() && a.rank() == 3 && b.rank() == 3,
          "needs two batches of floating matrices");
  const auto [batch, rows, columns, depth] = batched_matmul_dimensions(node);
  require(b.dim(1) == batch && b.dim(transposed_of(node).b ? 2 : 0) == depth, "{} and {} do not multiply",
          a.type(), b.type());
  return {{a.dtype(), {rows, batch, columns}}};
}

Tensors gradient(const Node& node, const Tensors& output_gradients) {
  const auto [ta, tb] = transposed_of(node);
  const Tensor& a = node.inputs[0];
  const Tensor& b = node.inputs[1];
  const Tensor& dy = output_gradients[0];
  return {ta ? batched_matmul(b, dy, {tb, true}) : batched_matmul(dy, b, {false, !tb}),
          tb ? batched_matmul(dy, a, {true, ta}) : batched_matmul(a, dy, {!ta, false})};
}

Tensors decompose(const Node& node, const Tensors& inputs) {
  const int64_t batch = inputs[0].dim(1);
  const auto matrices = [&](Tensor x) {
    return split_evenly(reshape(x, {x.dim(0), batch * x.dim(2)}), batch, 1);
  };
  const Tensors left = matrices(inputs[0]);
  const Tensors right = matrices(inputs[1]);
  Tensors products;
  for (int64_t sample = 0; sample < batch; ++sample)
    products.push_back(matmul(left[sample], right[sample], transposed_of(node)));
  return {reshape(concat(products, 1), node.types[0].shape)};
}

double flops(const Node& node) {
  return 2.0 * static_cast<double>(node.types[0].count()) *
         static_cast<double>(batched_matmul_dimensions(node).depth);
}

}  // namespace

const Op kBatchedMatmul{
    .name = "batched_matmul", .infer = infer, .gradient = gradient, .decompose = decompose, .flops = flops};

std::string BatchedMatmulAttributes::text() const {
  return MatmulAttributes{.transpose_a = transposed.a, .transpose_b = transposed.b}.text();
}

BatchedMatmulDimensions batched_matmul_dimensions(const Node& node) {
  const auto [ta, tb] = transposed_of(node);
  const Tensor& a = node.inputs[0];
  return {a.dim(1), a.dim(ta ? 2 : 0), node.inputs[1].dim(tb ? 0 : 2), a.dim(ta ? 0 : 2)};
}

Tensor batched_matmul(Tensor a, Tensor b, Transposed transposed) {
  return record(kBatchedMatmul, {a, b}, BatchedMatmulAttributes{transposed}).output();
}

}  // namespace tally
