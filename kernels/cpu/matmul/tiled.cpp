// Our own product: the loops of product.h on a node's matrices, or on weights that are packed already.
#include "kernels/cpu/matmul/onednn.h"
#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {
namespace {

using Addend = MatmulDimensions::Addend;
using Slice = Tiling::Slice;

struct Recipe {
  Recipe(const Node& matmul, const KernelContext& context)
      : form(matmul.as<MatmulAttributes>()),
        size(matmul_dimensions(matmul)),
        operand_dtype(matmul.inputs[0].dtype()),
        team(matmul, context),
        kernel(form.panels ? microkernel(form.panels->group) : best_microkernel(operand_dtype)),
        tiling(
            {size.rows, size.columns, size.depths,
             MatrixFactor::left_form(operand_dtype, form.transpose_a, kernel), form.panels.has_value(),
             form.dtype == DType::f32 ? ProductForm::Sums::in_result : ProductForm::Sums::apart_until_last},
            kernel, team.size()) {}

  MatmulAttributes form;
  MatmulDimensions size;
  DType operand_dtype;
  Team team;
  Microkernel kernel;
  Tiling tiling;
};

/// One side's matrices, one a term.
class Terms final : public Factor {
 public:
  Terms(Side side, const Recipe& recipe, const Operands& operands)
      : side_(side), recipe_(recipe), operands_(operands) {}

  Words words(const Slice& slice, Span lines, Word* buffer) const override {
    return matrix_of(slice.term).words(slice, lines, buffer);
  }
  Upcoming source(const Slice& slice, Span lines) const override {
    return matrix_of(slice.term).source(slice, lines);
  }

 private:
  MatrixFactor matrix_of(int term) const {
    const bool is_left = side_ == Side::left;
    const bool transposed = is_left ? recipe_.form.transpose_a : recipe_.form.transpose_b;
    const int64_t lines = is_left ? recipe_.size.rows : recipe_.size.columns;
    const MatrixView matrix{operands_.inputs[2 * term + (is_left ? 0 : 1)], recipe_.operand_dtype,
                            is_left == transposed ? lines : recipe_.size.depths[term]};
    return {side_, matrix, transposed, recipe_.kernel};
  }

  Side side_;
  const Recipe& recipe_;
  const Operands& operands_;
};

class PackedTerms final : public Factor {
 public:
  PackedTerms(const Recipe& recipe, const Operands& operands) : recipe_(recipe), operands_(operands) {}

  Words words(const Slice& slice, Span lines, Word*) const override {
    const Microkernel& kernel = recipe_.kernel;
    const int64_t depth = kernel.words_of(recipe_.size.depths[slice.term]);
    return {operands_.input<Word>(2 * slice.term + 1) + lines.start * depth +
                slice.depth.start / kernel.group * kernel.width,
            depth * kernel.width};
  }
  Upcoming source(const Slice& slice, Span lines) const override {
    const auto [first, stride] = words(slice, lines, nullptr);
    const Microkernel& kernel = recipe_.kernel;
    return upcoming_words(first, ceil_div(lines.count, kernel.width),
                          kernel.words_of(slice.depth.count) * kernel.width, stride);
  }

 private:
  const Recipe& recipe_;
  const Operands& operands_;
};

bool supports(const Node& node, const KernelContext& context) {
  // Vector units cannot keep up with AMX, and a run without tuning would choose this variant.
  if (uses_amx(node, context)) return false;
  const std::optional<PanelLayout>& panels = node.as<MatmulAttributes>().panels;
  return !panels || can_read(*panels);
}

int64_t workspace_bytes(const Node& node, const KernelContext& context) {
  return Recipe(node, context).tiling.workspace_words() * int64_t{sizeof(Word)};
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [recipe = Recipe(node, context)](const Operands& operands) {
    const MatmulDimensions& size = recipe.size;
    const Sink sink({operands.outputs[0], recipe.form.dtype, size.columns},
                    {size.addend == Addend::none ? nullptr : operands.inputs.back(), recipe.form.dtype,
                     size.addend == Addend::bias ? 0 : size.columns});
    const auto run = [&](const Factor& right) {
      Product{recipe.tiling, Terms(Side::left, recipe, operands), right, sink,
              static_cast<Word*>(operands.workspace)}
          .run(recipe.team);
    };
    recipe.form.panels ? run(PackedTerms(recipe, operands)) : run(Terms(Side::right, recipe, operands));
  };
}

const RegisterVariant kTiled{{
    .op = &kMatmul,
    .backend = "cpu",
    .name = "tiled",
    .rank = 1,
    .supports = supports,
    .workspace = workspace_bytes,
    .prepare = prepare,
}};

}  // namespace
}  // namespace tally::cpu
