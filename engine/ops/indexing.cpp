#include "engine/ops/indexing.h"

namespace tally {
namespace {

/// Checks what the four ops share and gives the number of indices.
int64_t index_count(const Node& node, int data_rank, bool one_index_a_row) {
  const Tensor& data = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  require(
      is_floating(data.dtype()) && is_floating(node.as<IndexAttributes>().dtype) && data.rank() == data_rank,
      "the data must be floating, of rank {}", data_rank);
  require(indices.dtype() == DType::i32 && indices.rank() == 1, "the indices must be an i32 vector");
  require(!one_index_a_row || data.dim(0) == indices.dim(0), "there must be one index a row");
  return indices.dim(0);
}

std::optional<ValueRange> index_range(const Node& node, int input) {
  if (input != 1) return std::nullopt;
  return ValueRange{0, static_cast<double>(node.as<IndexAttributes>().count)};
}

bool has_table(const Node& scatter) { return scatter.inputs.size() > 2; }

/// Only the chosen elements are read.
double selection_bytes(const Node& node) {
  const TensorType& result = node.types[0];
  return static_cast<double>(result.bytes() + result.count() * size_of(node.inputs[0].dtype()) +
                             node.inputs[1].type().bytes());
}

}  // namespace

const Op kGatherRows{
    .name = "gather_rows",
    .infer =
        [](const Node& node) {
          return Types{
              {node.as<IndexAttributes>().dtype, {index_count(node, 2, false), node.inputs[0].dim(1)}}};
        },
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{scatter_rows(gradients[0], node.inputs[1], node.inputs[0].dim(0))};
        },
    .flops = no_flops,
    .bytes = selection_bytes,
    .input_range = index_range,
};

const Op kScatterRows{
    .name = "scatter_rows",
    .infer =
        [](const Node& node) {
          index_count(node, 2, true);
          const TensorType table{DType::f32, {node.as<IndexAttributes>().count, node.inputs[0].dim(1)}};
          require(!has_table(node) || node.inputs[2].type() == table, "the table must be {}", table);
          return Types{table};
        },
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{gather_rows(gradients[0], node.inputs[1], node.inputs[0].dtype()), {}, gradients[0]};
        },
    .flops = [](const Node& node) { return static_cast<double>(node.inputs[0].type().count()); },
    .summed_inputs =
        [](const Node& node) { return has_table(node) ? std::vector<int>{} : std::vector{0, 1}; },
    .reusable_input = [](const Node& node) { return has_table(node) ? std::optional(2) : std::nullopt; },
    .input_range = index_range,
};

const Op kPickColumns{
    .name = "pick_columns",
    .infer = [](const Node& node) { return Types{{DType::f32, {index_count(node, 2, true)}}}; },
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          const Tensor& x = node.inputs[0];
          return Tensors{place_columns(gradients[0], node.inputs[1], x.dim(1), x.dtype())};
        },
    .flops = no_flops,
    .bytes = selection_bytes,
    .input_range = index_range,
};

const Op kPlaceColumns{
    .name = "place_columns",
    .infer =
        [](const Node& node) {
          const auto& [count, dtype] = node.as<IndexAttributes>();
          require(node.inputs[0].dtype() == DType::f32, "the values must be f32");
          return Types{{dtype, {index_count(node, 1, true), count}}};
        },
    .gradient = [](const Node& node,
                   const Tensors& gradients) { return Tensors{pick_columns(gradients[0], node.inputs[1])}; },
    .flops = no_flops,
    .input_range = index_range,
};

Tensor gather_rows(Tensor table, Tensor indices, DType dtype) {
  return record(kGatherRows, {table, indices}, IndexAttributes{view_around(table.shape(), 0).length, dtype})
      .output();
}

Tensor scatter_rows(Tensor values, Tensor indices, int64_t count) {
  return record(kScatterRows, {values, indices}, IndexAttributes{count, DType::f32}).output();
}

Tensor pick_columns(Tensor x, Tensor indices) {
  return record(kPickColumns, {x, indices}, IndexAttributes{view_around(x.shape(), 1).length, DType::f32})
      .output();
}

Tensor place_columns(Tensor values, Tensor indices, int64_t count, DType dtype) {
  return record(kPlaceColumns, {values, indices}, IndexAttributes{count, dtype}).output();
}

}  // namespace tally
