#include "kernels/cpu/convolution/partial_filters.h"

namespace tally::cpu {

float* PartialFilters::part(const Operands& operands, int64_t index) const {
  return offset_of(index) < 0 ? operands.output<float>(0)
                              : static_cast<float*>(operands.workspace) + offset_of(index);
}

void PartialFilters::add_up(const Operands& operands, const Team& team) const {
  if (words() == 0) return;
  team.share(count_, [&](int64_t begin, int64_t end) {
    Outlet total({}, operands, DType::f32, count_);
    total.result = total.addend = {part(operands, 0), DType::f32, count_};
    for (int64_t index = 1; index < parts_; ++index)
      total.finish({part(operands, index) + begin}, {0, 1}, 1, {begin, end - begin});
    if (dtype_ == DType::f32) return;
    convert_rows(total.result.at(0, begin), MatrixView{operands.outputs[0], dtype_}.at(0, begin), 1,
                 end - begin);
  });
}

}  // namespace tally::cpu
