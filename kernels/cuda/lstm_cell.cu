// The whole cell in one pass, a thread for each few units.

#include "engine/ops/recurrent.h"
#include "kernels/cuda/lstm.cuh"

namespace tally::cuda {
namespace {

// Narrow packs: a step is small, and needs many threads more than it needs wide loads.
constexpr int kLanes = 2;

template <int N>
__device__ CellPosition position_of_thread(Index width) {
  const Index at = thread_index() * N;
  return {at / width, at % width, width};
}

template <class Element, int N>
__global__ void forward(CellForward<Element, N> cell, const Element* gates, Index rows, Index width) {
  const CellPosition position = position_of_thread<N>(width);
  wait_for_previous_kernel();
  if (position.row < rows)
    cell.finish(position, cell.fetch(position), GatePacks<Element, N>::load_from(gates, position));
}

template <class Element, int N>
__global__ void backward(CellBackward<Element, N> cell, const Element* hidden_gradient, Index rows,
                         Index width) {
  const CellPosition position = position_of_thread<N>(width);
  wait_for_previous_kernel();
  if (position.row < rows)
    cell.finish(position, cell.fetch(position), load<N>(hidden_gradient + position.in_state()));
}

Launch prepare(const Node& node, const KernelContext& context) {
  const int64_t rows = node.inputs[1].dim(0);
  const int64_t width = node.inputs[1].dim(1);
  Queue& queue = gpu_of(context).queue;
  return with_packs<kLanes>(node.inputs[0].dtype(), width, [&]<class Element, int N>() -> Launch {
    const LaunchShape shape = threads_for(rows * width / N);
    if (node.is(kLstmCellGrad)) {
      return [=, &queue](const Operands& operands) {
        queue.launch(backward<Element, N>, shape, CellBackward<Element, N>::from(operands, 4),
                     operands.input<Element>(3), rows, width);
      };
    }
    return [=, &queue](const Operands& operands) {
      const CellForward<Element, N> cell{operands.input<float>(1), operands.input<int>(2),
                                         operands.output<Element>(0), operands.output<float>(1)};
      queue.launch(forward<Element, N>, shape, cell, operands.input<Element>(0), rows, width);
    };
  });
}

const RegisterVariant kForward({.op = &kLstmCell, .backend = "cuda", .name = "fused", .prepare = prepare});
const RegisterVariant kBackward(
    {.op = &kLstmCellGrad, .backend = "cuda", .name = "fused", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
