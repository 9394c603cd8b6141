// A sample a thread. The forward weights are stored; the backward ones become gradients as they are made.
#include "engine/ops/ctc.h"

#include <algorithm>
#include <cmath>

#include "engine/core/bfloat16.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

template <class Element>
float widen(Element value) {
  return static_cast<float>(value);
}

#define TALLY_FORMULA inline
#include "kernels/common/ctc.inc"
#undef TALLY_FORMULA

/// A row of states for each step, two for the backward pass, and one of classes.
template <class Element>
int64_t doubles_a_thread(const CtcBatch<Element>& batch) {
  return (batch.steps + 2) * batch.most_states() + batch.classes;
}

/// Writes the gradients of the sample's own steps, and gives its loss.
template <class Element>
double run_sample(const Lattice<Element>& lattice, double* workspace, Element* gradients) {
  if (lattice.steps == 0) return 0;
  const auto row = [&](int64_t index) { return workspace + index * lattice.states; };
  const auto sweep = [&](int step, int way, const double* before, double* weights) {
    for (int state = 0; state < lattice.states; ++state)
      weights[state] = lattice.reach(step, state, way, before);
  };
  for (int step = 0; step < lattice.steps; ++step)
    sweep(step, 1, step > 0 ? row(step - 1) : nullptr, row(step));
  const double all = lattice.total(row(lattice.steps - 1));

  double loss = -all;
  const double* after = nullptr;
  double* occupancies = row(lattice.steps + 2);
  for (int step = lattice.steps - 1; step >= 0; --step) {
    double* backward = row(lattice.steps + step % 2);
    sweep(step, -1, std::exchange(after, backward), backward);
    std::fill_n(occupancies, lattice.classes, 0.0);
    for (int state = 0; state < lattice.states; ++state)
      occupancies[lattice.symbol(state)] +=
          lattice.occupancy(step, state, row(step)[state], backward[state], all);
    const double normalizer = lattice.normalizer(step);
    loss += normalizer;
    for (int symbol = 0; symbol < lattice.classes; ++symbol) {
      const float probability = std::exp(static_cast<float>(lattice.logit(step, symbol) - normalizer));
      gradients[step * lattice.stride + symbol] =
          Element(static_cast<float>(probability - occupancies[symbol]));
    }
  }
  return loss;
}

int64_t part_count(const Node& node, const KernelContext& context) {
  return std::min<int64_t>(Team(node, context).size(), node.inputs[0].dim(1));
}

template <class Element>
Launch prepare_for(const Node& node, const KernelContext& context) {
  return
      [unbound = CtcBatch<Element>::of(node), team = Team(node, context), parts = part_count(node, context),
       gradient_bytes = node.types[1].bytes()](const Operands& operands) {
        const CtcBatch<Element> batch = unbound.bound_to(operands);
        team.fill(operands.outputs[1], 0, gradient_bytes);
        team.share(parts, [&](int64_t begin, int64_t end) {
          double* workspace = static_cast<double*>(operands.workspace) + begin * doubles_a_thread(batch);
          for (int64_t sample = part_start(batch.batch, parts, begin);
               sample < part_start(batch.batch, parts, end); ++sample) {
            const Lattice<Element> lattice = batch.lattice(sample);
            operands.output<float>(0)[sample] = static_cast<float>(
                run_sample(lattice, workspace, operands.output<Element>(1) + sample * batch.classes));
            operands.output<float>(2)[sample] = lattice.skipped ? 1 : 0;
          }
        });
      };
}

const RegisterVariant kLattice{{
    .op = &kCtc,
    .backend = "cpu",
    .name = "lattice",
    .workspace =
        [](const Node& node, const KernelContext& context) {
          return part_count(node, context) * doubles_a_thread(CtcBatch<float>::of(node)) *
                 int64_t{sizeof(double)};
        },
    .prepare =
        [](const Node& node, const KernelContext& context) {
          return node.inputs[0].dtype() == DType::bf16 ? prepare_for<Bfloat16>(node, context)
                                                       : prepare_for<float>(node, context);
        },
}};

}  // namespace
}  // namespace tally::cpu
