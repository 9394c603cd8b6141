// The loops of matmul/product.h on each sample's matrices where they lie. Threads take whole samples, and
// share a product only when they outnumber the samples.
#include "engine/ops/batched_matmul.h"

#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {
namespace {

struct Recipe {
  Recipe(const Node& node, const KernelContext& context)
      : transposed(node.as<BatchedMatmulAttributes>().transposed),
        size(batched_matmul_dimensions(node)),
        dtype(node.types[0].dtype),
        team(node, context),
        crews(std::min<int64_t>(size.batch, team.size())),
        kernel(best_microkernel(dtype)),
        tiling({.rows = size.rows,
                .columns = size.columns,
                .depths = {size.depth},
                .left = MatrixFactor::left_form(dtype, transposed.a, kernel),
                .sums =
                    dtype == DType::f32 ? ProductForm::Sums::in_result : ProductForm::Sums::apart_until_last},
               kernel, team.size() / crews) {}

  void multiply(const Operands& operands, int64_t crew, int64_t part) const {
    const Span samples = part_of({0, size.batch}, crews, crew);
    for (int64_t sample = samples.start; sample < samples.end(); ++sample) {
      const auto matrix = [&](void* all, int64_t width) {
        return MatrixView{all, dtype, size.batch * width}.at(0, sample * width);
      };
      const MatrixFactor left(Side::left, matrix(operands.inputs[0], transposed.a ? size.rows : size.depth),
                              transposed.a, kernel);
      const MatrixFactor right(Side::right,
                               matrix(operands.inputs[1], transposed.b ? size.depth : size.columns),
                               transposed.b, kernel);
      const Sink sink(matrix(operands.outputs[0], size.columns));
      Product{tiling, left, right, sink,
              static_cast<Word*>(operands.workspace) + crew * tiling.workspace_words()}
          .run_part(part);
    }
  }

  Transposed transposed;
  BatchedMatmulDimensions size;
  DType dtype;
  Team team;
  /// Groups of threads, each with samples and a workspace of its own.
  int64_t crews;
  Microkernel kernel;
  Tiling tiling;
};

int64_t workspace_bytes(const Node& node, const KernelContext& context) {
  const Recipe recipe(node, context);
  return recipe.crews * recipe.tiling.workspace_words() * int64_t{sizeof(Word)};
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [recipe = Recipe(node, context)](const Operands& operands) {
    const int64_t parts = recipe.tiling.parts();
    recipe.team.share(recipe.crews * parts, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) recipe.multiply(operands, task / parts, task % parts);
    });
  };
}

const RegisterVariant kTiled{{.op = &kBatchedMatmul,
                              .backend = "cpu",
                              .name = "tiled",
                              .workspace = workspace_bytes,
                              .prepare = prepare}};

}  // namespace
}  // namespace tally::cpu
