// The forward and the backward recursion of every sample run side by side, a block each. Then a thread for
// each logit gathers its gradient, so there are no atomics.

#include "engine/ops/ctc.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/ctc.inc"
#undef TALLY_FORMULA

/// For each sample: the forward weights, the backward weights, and each step's normalizer.
struct Tables {
  double* start;
  int64_t steps, states;

  constexpr int64_t doubles_a_sample() const { return steps * (2 * states + 1); }
  __device__ double* weights(Index sample, int way, int step) const {
    return start + sample * doubles_a_sample() + ((way > 0 ? 0 : steps) + step) * states;
  }
  __device__ double* normalizers(Index sample) const {
    return start + sample * doubles_a_sample() + 2 * steps * states;
  }
};

template <class Element>
__global__ void sweep(CtcBatch<Element> batch, Tables tables, float* losses, float* skipped) {
  wait_for_previous_kernel();
  const Index sample = blockIdx.x / 2;
  const int way = blockIdx.x % 2 == 0 ? 1 : -1;
  const Lattice<Element> lattice = batch.lattice(sample);
  const double* before = nullptr;
  for (int done = 0; done < lattice.steps; ++done) {
    const int step = way > 0 ? done : lattice.steps - 1 - done;
    double* weights = tables.weights(sample, way, step);
    for (int state = threadIdx.x; state < lattice.states; state += kBlockThreads)
      weights[state] = lattice.reach(step, state, way, before);
    before = weights;
    __syncthreads();
  }
  if (way < 0) return;

  double sum = 0;
  for (int step = threadIdx.x; step < lattice.steps; step += kBlockThreads)
    sum += tables.normalizers(sample)[step] = lattice.normalizer(step);
  sum = across_block(sum, [](double a, double b) { return a + b; });
  if (threadIdx.x > 0) return;
  losses[sample] = lattice.steps == 0 ? 0 : static_cast<float>(sum - lattice.total(before));
  skipped[sample] = lattice.skipped ? 1 : 0;
}

template <class Element>
__global__ void gather_gradients(CtcBatch<Element> batch, Tables tables, Element* gradients) {
  wait_for_previous_kernel();
  const Index at = thread_index();
  const int symbol = static_cast<int>(at % batch.classes);
  const Index sample = at / batch.classes % batch.batch;
  const int step = static_cast<int>(at / batch.classes / batch.batch);
  if (step >= batch.steps) return;
  const Lattice<Element> lattice = batch.lattice(sample);
  double gradient = 0;
  if (step < lattice.steps) {
    const double all = lattice.total(tables.weights(sample, 1, lattice.steps - 1));
    const double* forward = tables.weights(sample, 1, step);
    const double* backward = tables.weights(sample, -1, step);
    gradient = expf(static_cast<float>(lattice.logit(step, symbol) - tables.normalizers(sample)[step]));
    for (int state = symbol == kBlank ? 0 : 1; state < lattice.states; state += 2) {
      if (lattice.symbol(state) == symbol)
        gradient -= lattice.occupancy(step, state, forward[state], backward[state], all);
    }
  }
  narrow(static_cast<float>(gradient), gradients[at]);
}

Tables tables_for(const Node& node) {
  const auto batch = CtcBatch<float>::of(node);
  return {nullptr, batch.steps, batch.most_states()};
}

Launch prepare(const Node& node, const KernelContext& context) {
  Queue& queue = gpu_of(context).queue;
  return with_element(node.inputs[0].dtype(), [&]<class Element>() -> Launch {
    return [&queue, unbound = CtcBatch<Element>::of(node), shape = tables_for(node),
            logits = node.types[1].count()](const Operands& operands) {
      const CtcBatch<Element> batch = unbound.bound_to(operands);
      const Tables tables{static_cast<double*>(operands.workspace), shape.steps, shape.states};
      queue.launch(sweep<Element>, {2 * int64_t{batch.batch}}, batch, tables, operands.output<float>(0),
                   operands.output<float>(2));
      queue.launch(gather_gradients<Element>, threads_for(logits), batch, tables,
                   operands.output<Element>(1));
    };
  });
}

const RegisterVariant kLattice({
    .op = &kCtc,
    .backend = "cuda",
    .name = "lattice",
    .workspace =
        [](const Node& node, const KernelContext&) {
          return node.inputs[0].dim(1) * tables_for(node).doubles_a_sample() * int64_t{sizeof(double)};
        },
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda
