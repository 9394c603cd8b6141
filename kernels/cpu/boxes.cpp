// Decoding, matching and sampling, a box at a time.
#include "engine/ops/boxes.h"

#include <cmath>

#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

#define TALLY_FORMULA inline
#include "kernels/common/boxes.inc"
#undef TALLY_FORMULA

/// Calls `body(at)` for each of [0, count).
template <class Body>
void share_each(const Team& team, int64_t count, const Body& body) {
  team.share(count, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) body(at);
  });
}

Launch prepare_decoding(const Node& node, const KernelContext& context) {
  return [sizes = Decoding(node), team = Team(node, context)](const Operands& operands) {
    const Decoding work = sizes.on(operands);
    share_each(team, work.images * work.chosen, [&](int64_t at) { decode_box(work, at); });
  };
}

int64_t matching_workspace(const Node& node, const KernelContext&) {
  return Matching(node).workspace_bytes();
}

Launch prepare_matching(const Node& node, const KernelContext& context) {
  return [sizes = Matching(node), team = Team(node, context)](const Operands& operands) {
    const Matching work = sizes.on(operands);
    if (work.promotes_best) {
      share_each(team, work.images * work.truth_count,
                 [&](int64_t truth) { work.best[truth] = best_overlap(work, truth, 0, 1); });
    }
    share_each(team, work.images * work.count, [&](int64_t at) { match_box(work, at); });
  };
}

Launch prepare_sampling(const Node& node, const KernelContext&) {
  return [sizes = Sampling(node)](const Operands& operands) {
    const Sampling work = sizes.on(operands);
    for (int64_t image = 0; image < work.images; ++image) {
      const int64_t foreground = foreground_end(work, image, 0, 1);
      for (int64_t place = 0; place < work.capacity; ++place) write_sample(work, image, place, foreground);
    }
  };
}

const RegisterVariant kDecoding{
    {.op = &kDecodeBoxes, .backend = "cpu", .name = "plain", .prepare = prepare_decoding}};
const RegisterVariant kMatching{{.op = &kMatchBoxes,
                                 .backend = "cpu",
                                 .name = "plain",
                                 .workspace = matching_workspace,
                                 .prepare = prepare_matching}};
const RegisterVariant kSampling{
    {.op = &kSampleBoxes, .backend = "cpu", .name = "plain", .prepare = prepare_sampling}};

}  // namespace
}  // namespace tally::cpu
