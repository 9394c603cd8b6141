#include "kernels/reference/cases.h"

#include "engine/ops/ops.h"

namespace tally::reference {
namespace {

using Addend = MatmulDimensions::Addend;

class Cases {
 public:
  Cases(Graph& graph, const DeviceTraits& traits) : graph_(graph), traits_(traits), dtype_(graph.dtype()) {
    add_pointwise();
    add_layout();
    add_reductions();
    add_indexing();
    add_products();
    add_packed_products();
    add_recurrent();
    add_attention();
    add_losses();
    add_updates();
  }

  std::vector<const Node*> nodes;

 private:
  Tensor input(TensorType type) {
    return graph_.input(std::to_string(graph_.tensor_count()), std::move(type));
  }
  Tensor real(Shape shape) { return input({dtype_, std::move(shape)}); }
  Tensor f32(Shape shape) { return input({DType::f32, std::move(shape)}); }
  Tensor i32(Shape shape) { return input({DType::i32, std::move(shape)}); }
  void add(const Tensor& result) { nodes.push_back(&result.node()); }
  void add(const Op& op, Tensors inputs, Attributes attributes = {}) {
    nodes.push_back(&graph_.record(op, std::move(inputs), std::move(attributes)));
  }

  void add_pointwise() {
    add(full(graph_, {dtype_, {3, 5}}, 0.25));
    add(zeros(graph_, {DType::f32, {64, 40}}));
    add(cast(f32({33, 70}), DType::bf16));
    add(cast(input({DType::bf16, {64, 40}}), DType::f32));
    add(broadcast_to(real({5, 1}), {2, 5, 19}));
    add(real({300, 257}) + real({300, 257}));
    add(real({7, 1, 5, 16}) - real({3, 5, 16}));
    add(f32({}) * f32({}));
    add(real({6, 33}) * f32({6, 1}));
    add(real({6, 33}) / 3.0);
    add(less(real({50}), real({50})));
    add(select(i32({9, 1}), real({9, 24}), -2.0));
    for (const auto function : {exp, tanh, sigmoid}) add(function(real({5, 67})));
    // log(x0 * x0 + 1) / sqrt(exp(x1)): a fused chain, and arguments that log and sqrt accept.
    const Expression chain{{Scalar::input, {0}},  {Scalar::multiply, {0, 0}}, {Scalar::constant, {}, 1},
                           {Scalar::add, {1, 2}}, {Scalar::log, {3}},         {Scalar::input, {1}},
                           {Scalar::exp, {5}},    {Scalar::sqrt, {6}},        {Scalar::divide, {4, 7}}};
    add(kPointwise, {real({40, 136}), f32({136})}, PointwiseAttributes{chain, {dtype_, {40, 136}}});
  }

  void add_layout() {
    add(split(real({7, 3}), {2, 5})[0]);
    add(split(real({5, 12, 4}), {4, 2, 6}, 1)[0]);
    add(split_evenly(i32({210}), 70)[0]);
    add(concat({real({2, 3}), real({5, 3})}));
    add(concat({real({40, 64}), real({40, 8}), real({40, 56})}, 1));
  }

  void add_reductions() {
    const std::vector<std::pair<Shape, int>> shapes{{{1}, 0},       {{5003}, 0},    {{700, 136}, 0},
                                                    {{9, 1031}, 1}, {{3, 7, 5}, 1}, {{4, 9, 64}, 1}};
    for (const auto& [shape, axis] : shapes) {
      add(sum(real(shape), axis));
      add(log_sum_exp(real(shape), axis));
    }
    add(kSum, {real({130, 520})}, ReduceAttributes{0, DType::f32});
    add(top_k(f32({7, 1500}), 10).values);
    add(top_k(f32({2, 3}), 3).values);
  }

  void add_indexing() {
    for (const auto& [rows, count, width] :
         {std::array<int64_t, 3>{1, 1, 1}, {37, 11, 13}, {300, 1000, 64}, {1100, 5, 520}}) {
      add(gather_rows(f32({count, width}), i32({rows}), dtype_));
      add(gather_rows(real({count, width}), i32({rows}), dtype_));
      add(scatter_rows(real({rows, width}), i32({rows}), count));
      add(pick_columns(real({rows, count}), i32({rows})));
      add(place_columns(f32({rows}), i32({rows}), count, dtype_));
    }
  }

  /// Appends the inputs of a product to `inputs`, and gives its attributes.
  MatmulAttributes product(const MatmulDimensions& size, MatmulAttributes attributes, Tensors& inputs) {
    attributes.terms = static_cast<int>(size.depths.size());
    attributes.packed_columns = attributes.panels ? size.columns : 0;
    for (const int64_t depth : size.depths) {
      inputs.push_back(attributes.transpose_a ? real({depth, size.rows}) : real({size.rows, depth}));
      inputs.push_back(attributes.panels        ? input(attributes.panels->type_for(depth, size.columns))
                       : attributes.transpose_b ? real({size.columns, depth})
                                                : real({depth, size.columns}));
    }
    if (size.addend == Addend::bias) inputs.push_back(input({attributes.dtype, {size.columns}}));
    if (size.addend == Addend::full) inputs.push_back(input({attributes.dtype, {size.rows, size.columns}}));
    return attributes;
  }

  void add_with_product(const Op& op, Tensors inputs, const MatmulDimensions& size,
                        const MatmulAttributes& form) {
    const MatmulAttributes attributes = product(size, form, inputs);
    add(op, std::move(inputs), attributes);
  }

  static std::vector<MatmulDimensions> product_sizes() {
    return {{1, 1, {1}, Addend::none},           {5, 7, {3}, Addend::bias},
            {67, 131, {45, 9}, Addend::full},    {64, 128, {64}, Addend::none},
            {40, 192, {128, 576}, Addend::bias}, {136, 64, {512, 64, 192}, Addend::full},
            {264, 200, {1032}, Addend::none}};
  }

  void add_products() {
    for (const MatmulDimensions& size : product_sizes()) {
      for (const auto& [a, b] : {Transposed{false, false}, {false, true}, {true, false}, {true, true}}) {
        // Weight gradients, the products with a transposed, are f32 in any precision.
        add_with_product(kMatmul, {}, size,
                         {.transpose_a = a, .transpose_b = b, .dtype = a && !b ? DType::f32 : dtype_});
      }
    }
  }

  void add_packed_products() {
    const std::optional<PanelLayout>& layout = traits_.panels(dtype_);
    if (!layout) return;
    for (const MatmulDimensions& size : product_sizes()) {
      add(kPackPanels, {f32({size.columns, size.depths[0]})}, PackAttributes{*layout, true, dtype_});
      add(kPackPanels, {real({size.depths[0], size.columns})}, PackAttributes{*layout, false, dtype_});
      add_with_product(kMatmul, {}, size, {.dtype = dtype_, .panels = layout});
    }
  }

  void add_recurrent() {
    const std::vector<MatmulDimensions> sizes{{1, 1, {2}, Addend::none},
                                              {5, 19, {19}, Addend::full},
                                              {64, 64, {64}, Addend::full},
                                              {37, 128, {128, 512}, Addend::bias},
                                              {136, 192, {768, 64, 192}, Addend::none}};
    for (const MatmulDimensions& size : sizes) {
      const Shape state{size.rows, size.columns};
      const Shape gates{size.rows, 4 * size.columns};
      add(kLstmCell, {real(gates), f32(state), i32({size.rows})});
      add(kLstmCellGrad, {real(gates), f32(state), i32({size.rows}), real(state), f32(state)});
      add_with_product(kLstmStep, {f32(state), i32({size.rows})},
                       {size.rows, gates[1], size.depths, size.addend},
                       {.transpose_b = true, .dtype = dtype_});
      add_with_product(kLstmStepGrad, {real(gates), f32(state), i32({size.rows}), f32(state)}, size,
                       {.dtype = dtype_});
    }
  }

  void add_attention() {
    for (const auto& [rows, positions, batch, width] : {AttentionDimensions{8, 2, 8, 1},
                                                        {6, 5, 3, 19},
                                                        {12, 25, 4, 512},
                                                        {80, 70, 2, 72},
                                                        {3, 9, 3, 1032}}) {
      const Shape row{rows, width};
      const Shape memory{positions, batch, width};
      const Shape scores{rows, positions};
      add(kAttention, {real(row), real(memory), real(memory), f32({width}), i32({positions, batch})});
      add(kAttentionQueryGrad, {real(row), real(memory), real(memory), f32({width}), f32(scores), real(row)});
      add(kAttentionKeyGrad, {real(row), real(memory), f32({width}), f32(scores)});
      add(kAttentionValueGrad, {f32(scores), real(row)}, AttentionValueGradAttributes{batch});
    }
  }

  void add_losses() {
    for (const auto& [rows, classes, columns] : {std::array<int64_t, 3>{4, 2, 2},
                                                 {9, 37, 37},
                                                 {33, 1001, 1024},
                                                 {5, 7709, 7744},
                                                 {3, 40001, 40008}}) {
      add(kSoftmaxCrossEntropy, {real({rows, columns}), i32({rows}), f32({rows})},
          CrossEntropyAttributes{classes});
    }
    add(kLinearCrossEntropy, {real({35, 6}), real({13, 6}), i32({35}), f32({35})});
  }

  void add_updates() {
    add(kAssign, {real({9, 5}), real({9, 5})});
    std::vector<Shape> many(70, Shape{3});
    for (const std::vector<Shape>& shapes : {std::vector<Shape>{{1}}, {{7, 3}, {300, 257}, {4096}}, many}) {
      Tensors gradients;
      Tensors inputs{f32({}), f32({}), f32({})};
      for (const Shape& shape : shapes) {
        gradients.push_back(f32(shape));
        for (int role = 0; role < AdamAttributes::kInputsATensor; ++role) inputs.push_back(f32(shape));
      }
      add(squared_norm(gradients));
      add(kAdam, inputs, AdamAttributes{.clip_norm = shapes.size() == 1 ? 100.0 : 0.5});
    }
  }

  Graph& graph_;
  const DeviceTraits& traits_;
  DType dtype_;
};

}  // namespace

std::vector<const Node*> record_op_cases(Graph& graph, const DeviceTraits& traits) {
  return Cases(graph, traits).nodes;
}

}  // namespace tally::reference
