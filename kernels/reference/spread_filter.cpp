#include "engine/ops/spread_filter.h"

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

Outputs spread_or_fold(const Node& node, const Inputs& inputs) {
  const bool folds = node.is(kFoldFilter);
  const bool up = node.as<SpreadAttributes>().resampling == Resampling::up;
  const Shape& shape = folds ? node.types[0].shape : node.inputs[0].shape();
  const int64_t outs = shape[0];
  const int64_t ins = shape[3];
  Values result(node.types[0].count());
  for (int64_t small = 0; small < element_count(shape); ++small) {
    const int64_t out = small / ins / 9;
    const int64_t tap = up ? 8 - small / ins % 9 : small / ins % 9;
    const int64_t in = small % ins;
    for (const int64_t corner : {0, 1, 4, 5}) {
      const int64_t place = tap / 3 * 4 + tap % 3 + corner;
      const int64_t large = up ? (in * 16 + place) * outs + out : (out * 16 + place) * ins + in;
      result[folds ? small : large] += inputs[0][folds ? large : small] / (up ? 1 : 4);
    }
  }
  return {result};
}

const RegisterReference kSpreading({{&kSpreadFilter, spread_or_fold}, {&kFoldFilter, spread_or_fold}});

}  // namespace
}  // namespace tally::reference
