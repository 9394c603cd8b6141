// A filter's gradient is dy transposed times the patches: a small result and a long sum. Threads that cut up
// the result would each read all the pixels, so they cut up the sum instead where that is cheaper, and then
// add their parts in a fixed order.
#include "kernels/cpu/convolution/direct.h"
#include "kernels/cpu/convolution/partial_filters.h"

namespace tally::cpu {
namespace {

/// Both sides are packed anew for each slice, and shallow ones leave room in the cache for the next one's
/// source.
constexpr int64_t kSliceDepth = 256;

class FilterGradient {
 public:
  FilterGradient(const Node& node, const KernelContext& context)
      : shape_(correlations_of(node).at(0)),
        team_(node, context),
        sums_(node.types[0], choose_depth_parts()),
        words_(sums_.words()) {
    const int64_t parts = choose_depth_parts();
    for (int64_t part = 0; part < parts; ++part) {
      const Span positions = part_of({0, shape_.positions()}, parts, part);
      const Tiling tiling({.rows = shape_.result_channels,
                           .columns = shape_.depth(),
                           .depths = {positions.count},
                           .left = ProductForm::Left::blocks,
                           .most_slice_depth = kSliceDepth},
                          best_microkernel(shape_.dtype), team_.size() / parts);
      parts_.push_back({tiling, positions.start, words_});
      words_ += tiling.workspace_words();
    }
  }

  int64_t workspace_bytes() const { return words_ * int64_t{sizeof(Word)}; }

  void operator()(const Operands& operands) const {
    const int64_t rectangles = parts_[0].tiling.parts();
    team_.share(std::ssize(parts_) * rectangles, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index)
        multiply(operands, index / rectangles, index % rectangles);
    });
    sums_.add_up(operands, team_);
  }

 private:
  struct Part {
    Tiling tiling;
    int64_t first_position;
    /// An offset into the workspace.
    int64_t scratch;
  };

  int64_t choose_depth_parts() const {
    // In multiply-adds: fetching and packing a word, and adding one more part's sum.
    constexpr double kWordCost = 16, kSumCost = 64;
    const auto rows = static_cast<double>(shape_.result_channels);
    const auto columns = static_cast<double>(shape_.depth());
    const auto cost = [&](int64_t parts) {
      const auto cuts = static_cast<double>(team_.size() / parts);  // NOLINT(bugprone-integer-division)
      const double depth = static_cast<double>(shape_.positions()) / static_cast<double>(parts);
      const double packed = std::min(rows, columns) + std::max(rows, columns) / cuts;
      return depth * (rows * columns / cuts + kWordCost * packed) +
             kSumCost * rows * columns * static_cast<double>(parts - 1) / team_.size();
    };
    int64_t best = 1;
    for (int64_t parts = 2; parts <= std::min<int64_t>(team_.size(), shape_.positions() / kSliceDepth);
         ++parts) {
      if (cost(parts) < cost(best)) best = parts;
    }
    return best;
  }

  void multiply(const Operands& operands, int64_t index, int64_t rectangle) const {
    const Part& part = parts_[index];
    const Microkernel& kernel = part.tiling.kernel;
    const MatrixView dy{operands.inputs[1], shape_.dtype, shape_.result_channels};
    Product{part.tiling, MatrixFactor(Side::left, dy.at(part.first_position, 0), true, kernel),
            Patches(Side::right, shape_, operands.inputs[0], kernel, part.first_position),
            Sink({sums_.part(operands, index), DType::f32, shape_.depth()}),
            static_cast<Word*>(operands.workspace) + part.scratch}
        .run_part(rectangle);
  }

  Correlation shape_;
  Team team_;
  PartialFilters sums_;
  int64_t words_;
  std::vector<Part> parts_;
};

const RegisterVariant kDirect{{
    .op = &kConvolutionFilterGrad,
    .backend = "cpu",
    .name = "direct",
    .rank = 1,
    .workspace = [](const Node& node,
                    const KernelContext& context) { return FilterGradient(node, context).workspace_bytes(); },
    .prepare = [](const Node& node, const KernelContext& context) -> Launch {
      return FilterGradient(node, context);
    },
}};

}  // namespace
}  // namespace tally::cpu
