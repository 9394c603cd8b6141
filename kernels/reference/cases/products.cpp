#include "engine/ops/ops.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

using Addend = MatmulDimensions::Addend;

struct ProductCases : CaseFamily {
  void record() {
    add_products();
    add_packed_products();
    add_recurrent();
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
                         {.transpose_a = a, .transpose_b = b, .dtype = a && !b ? DType::f32 : dtype});
      }
    }
  }

  void add_packed_products() {
    const std::optional<PanelLayout>& layout = traits.panels(dtype);
    if (!layout) return;
    for (const MatmulDimensions& size : product_sizes()) {
      add(kPackPanels, {f32({size.columns, size.depths[0]})}, PackAttributes{*layout, true, dtype});
      add(kPackPanels, {real({size.depths[0], size.columns})}, PackAttributes{*layout, false, dtype});
      add_with_product(kMatmul, {}, size, {.dtype = dtype, .panels = layout});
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
                       {.transpose_b = true, .dtype = dtype});
      add_with_product(kLstmStepGrad, {real(gates), f32(state), i32({size.rows}), f32(state)}, size,
                       {.dtype = dtype});
    }
  }
};

const RegisterCases<ProductCases> kCases("products");

}  // namespace
}  // namespace tally::reference
