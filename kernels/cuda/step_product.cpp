#include "kernels/cuda/step_product.h"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/hopper_maps.h"

namespace tally::cuda::step_product {
namespace {

/// Past this, larger tiles read less from the L2 cache, and cuBLASLt has those.
constexpr int64_t kMostRows = 512;
constexpr int kMostSplits = 8;

MatmulDimensions dimensions_of(const Node& node, int first_input) {
  return matmul_dimensions(node.as<MatmulAttributes>(), std::span(node.inputs).subspan(first_input));
}

int64_t tile_count(const MatmulDimensions& size) {
  return ceil_div(size.rows, kTile) * ceil_div(size.columns, kTile);
}

/// A bf16 matrix as `groups` stacks of rows; a box takes an equal share of its kTile rows from each.
CUtensorMap map_matrix(void* address, int64_t rows, int64_t columns, int groups = 1) {
  return map_boxes(address, {groups, rows / groups, columns}, groups, kTile / groups);
}

}  // namespace

Schedule::Schedule(const Node& node, int first_input, int column_groups, const KernelContext& context)
    : dimensions_(dimensions_of(node, first_input)),
      first_input_(first_input),
      column_groups_(column_groups),
      splits_(split_choices(node, first_input, context).at(context.configuration)),
      transpose_b_(node.as<MatmulAttributes>().transpose_b) {}

bool Schedule::supports(const Node& node, int first_input, const KernelContext& context) {
  const auto& attributes = node.as<MatmulAttributes>();
  const MatmulDimensions size = dimensions_of(node, first_input);
  // The copy engine wants rows of whole 16-byte units; four gates want that of each quarter.
  const auto fits = [](int64_t length) { return length % 8 == 0 && length < (1 << 24); };
  return runs_hopper_code(context) && attributes.dtype == DType::bf16 && !attributes.panels &&
         !attributes.transpose_a && attributes.terms <= kMostTerms && size.rows <= kMostRows &&
         size.columns % 32 == 0 && fits(size.columns) && std::ranges::all_of(size.depths, fits);
}

std::vector<int> Schedule::split_choices(const Node& node, int first_input, const KernelContext& context) {
  const MatmulDimensions size = dimensions_of(node, first_input);
  const int64_t depth = std::reduce(size.depths.begin(), size.depths.end());
  std::vector<int> choices{1};
  for (int splits = 2; splits <= kMostSplits && splits * int64_t{kTile} <= depth &&
                       splits * tile_count(size) <= gpu_of(context).multiprocessors;
       splits *= 2) {
    choices.insert(choices.begin(), splits);
  }
  return choices;
}

int64_t Schedule::blocks() const { return tile_count(dimensions_) * splits_; }

Arguments Schedule::arguments(const Operands& operands, const Queue& queue) const {
  const auto& [rows, columns, depths, addend] = dimensions_;
  const auto a_input = [&](size_t term) { return first_input_ + 2 * term; };
  std::vector<size_t> terms(depths.size());
  std::iota(terms.begin(), terms.end(), size_t{0});
  const auto is_settled = [&](size_t term) { return queue.is_settled(operands, a_input(term)); };
  std::ranges::stable_partition(terms, is_settled);

  Arguments arguments{.weights_settled = std::ranges::all_of(
                          terms, [&](size_t term) { return queue.is_settled(operands, a_input(term) + 1); }),
                      .splits = splits_,
                      .column_tiles = static_cast<int>(ceil_div(columns, kTile)),
                      .rows = static_cast<int>(rows)};
  std::ranges::fill(arguments.chunk_ends, INT32_MAX);
  for (size_t place = 0; place < terms.size(); ++place) {
    const size_t term = terms[place];
    void* weights = operands.inputs[a_input(term) + 1];
    arguments.a[place] = map_matrix(operands.inputs[a_input(term)], rows, depths[term]);
    arguments.b[place] = transpose_b_ ? map_matrix(weights, columns, depths[term], column_groups_)
                                      : map_matrix(weights, depths[term], columns);
    arguments.chunk_ends[place] = arguments.chunks += static_cast<int>(ceil_div(depths[term], kTile));
    if (arguments.weights_settled && is_settled(term)) arguments.settled_chunks = arguments.chunks;
  }
  return arguments;
}

}  // namespace tally::cuda::step_product
