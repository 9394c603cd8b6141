// Packs a weight once a step, so that the many small products on it only stream it.
#include <algorithm>

#include "kernels/cpu/matmul/microkernel.h"
#include "kernels/cpu/matmul/packing.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

Launch prepare(const Node& node, const KernelContext& context) {
  return [form = node.as<PackAttributes>(), b = node.inputs[0].type(), panels = node.types[0].shape[0],
          panel_words = node.types[0].shape[1] * node.types[0].shape[2],
          team = Team(node, context)](const Operands& operands) {
    const int64_t width = form.layout.width;
    const int64_t depth = b.shape[form.transposed ? 1 : 0];
    const int64_t columns = b.shape[form.transposed ? 0 : 1];
    const MatrixView source{operands.inputs[0], b.dtype, b.shape[1]};
    team.share(panels, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * width;
      PackJob job = right_hand_job(form.transposed ? source.at(first, 0) : source.at(0, first),
                                   form.transposed, depth, std::min(end * width, columns) - first,
                                   form.layout.group, width, operands.output<Word>() + begin * panel_words);
      job.rounding = form.layout.group == 1 ? form.rounding : DType::bf16;
      pack(job);
    });
  };
}

const RegisterVariant kPanels{{
    .op = &kPackPanels,
    .backend = "cpu",
    .name = "simd",
    .supports = [](const Node& node,
                   const KernelContext&) { return can_read(node.as<PackAttributes>().layout); },
    .prepare = prepare,
}};

}  // namespace
}  // namespace tally::cpu
