// A recurrence a step at a time: the plainest product for each direction, then one kernel for the cells of
// both. It takes any size, judges the persistent kernel in tuning, and has the matrix units for large
// batches.

#include <algorithm>

#include "engine/ops/matmul.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/recurrence.cuh"

namespace tally::cuda {
namespace {

/// The operands of each direction's product, aligned as a library wants them. In the op's own tensors a step
/// may start anywhere.
struct Scratch {
  std::byte* start;
  int64_t product_bytes, left_bytes, weight_bytes;

  constexpr std::byte* product(int direction) const {
    return start + direction * (product_bytes + left_bytes + weight_bytes);
  }
  constexpr std::byte* left(int direction) const { return product(direction) + product_bytes; }
  /// Only for bf16.
  constexpr std::byte* weight(int direction) const { return left(direction) + left_bytes; }
};

template <class Cells>
__global__ void run_cells(Cells cells, Scratch scratch, int directions, int done) {
  wait_for_previous_kernel();
  const Index row = thread_index() / cells.width;
  if (row >= Index{directions} * cells.batch) return;
  const UnitPosition at{static_cast<int>(row / cells.batch), done, static_cast<int>(row % cells.batch),
                        static_cast<int>(thread_index() % cells.width)};
  Gates<float> product{};
  if (done > 0) {
    product = cells.template load_gates<Cells::kProducts>(
        reinterpret_cast<const float*>(scratch.product(at.direction)), at.sample, at.unit);
  }
  cells.finish(at, cells.fetch(at), product);
  auto* left = reinterpret_cast<typename Cells::Element*>(scratch.left(at.direction));
  for (Index own = at.unit; own < cells.depth(); own += cells.width) {
    const Index place = Index{at.sample} * cells.depth() + own;
    left[place] = cells.left_of(at.direction, done + 1)[place];
  }
}

__global__ void round_weight(const float* weight, Bf16* rounded, Index count) {
  wait_for_previous_kernel();
  if (thread_index() < count) narrow(weight[thread_index()], rounded[thread_index()]);
}

/// One direction's product at one step. The workspace holds the carried values, the Scratch, and then this
/// product's own.
struct StepProduct {
  RecurrenceDimensions size;
  Graph graph;
  const Node* node;

  explicit StepProduct(const Node& recurrence) : size(recurrence_dimensions(recurrence)) {
    const bool forward = recurrence.is(kRecurrence);
    node =
        &graph.record(kMatmul,
                      {graph.input({}, {size.dtype, {size.batch, forward ? size.width : size.gate_width()}}),
                       graph.input({}, {size.dtype, {size.gate_width(), size.width}})},
                      MatmulAttributes{.transpose_b = forward, .dtype = DType::f32});
  }

  const Variant& variant(const KernelContext& context) const { return plainest_variant(*node, context); }

  Scratch scratch() const {
    const auto aligned = [](const TensorType& type) { return round_up(type.bytes(), kBlockAlignment); };
    return {nullptr, aligned(node->types[0]), aligned(node->inputs[0].type()),
            size.dtype == DType::bf16 ? aligned(node->inputs[1].type()) : 0};
  }
};

Launch prepare(const Node& node, const KernelContext& context) {
  const StepProduct step(node);
  Queue& queue = gpu_of(context).queue;
  const Launch multiply = step.variant(context).prepare(*step.node, context);
  return with_cells(node, [&]<class Cells>() -> Launch {
    return [&queue, multiply, size = step.size, unplaced = step.scratch()](const Operands& operands) {
      const Cells cells = Cells::from(size, operands);
      Scratch scratch = unplaced;
      scratch.start = static_cast<std::byte*>(operands.workspace) + carried_bytes(size);
      std::vector<Operands> products;
      for (int direction = 0; direction < size.directions; ++direction) {
        void* weight = operands.inputs[RecurrenceDimensions::kFirstWeight + direction];
        if (size.dtype == DType::bf16) {
          const int64_t count = size.gate_width() * size.width;
          queue.launch(round_weight, threads_for(count), static_cast<const float*>(weight),
                       reinterpret_cast<Bf16*>(scratch.weight(direction)), count);
          weight = scratch.weight(direction);
        }
        products.push_back({.inputs = {scratch.left(direction), weight},
                            .outputs = {scratch.product(direction)},
                            .workspace = scratch.product(size.directions),
                            .settled = {false, false}});
      }
      for (int done = 0; done < size.steps; ++done) {
        if (done > 0) std::ranges::for_each(products, std::cref(multiply));
        queue.launch(run_cells<Cells>, threads_for(size.directions * size.batch * size.width), cells, scratch,
                     size.directions, done);
      }
    };
  });
}

Variant variant_for(const Op& op) {
  return {
      .op = &op,
      .backend = "cuda",
      .name = "product_then_cell",
      .workspace =
          [](const Node& node, const KernelContext& context) {
            const StepProduct step(node);
            const Scratch scratch = step.scratch();
            return carried_bytes(step.size) +
                   step.size.directions *
                       (scratch.product_bytes + scratch.left_bytes + scratch.weight_bytes) +
                   step.variant(context).workspace_bytes(*step.node, context);
          },
      .configurations =
          [](const Node& node, const KernelContext& context) {
            const StepProduct step(node);
            return step.variant(context).configuration_count(*step.node, context);
          },
      .prepare = prepare,
  };
}

const RegisterVariant kForward(variant_for(kRecurrence));
const RegisterVariant kBackward(variant_for(kRecurrenceGrad));

}  // namespace
}  // namespace tally::cuda
