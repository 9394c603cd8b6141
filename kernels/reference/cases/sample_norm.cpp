#include "engine/ops/sample_norm.h"

#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct SampleNormCases : CaseFamily {
  void record() {
    add_each_order({2, 3, 2, 5}, true);
    add_each_order({1, 4, 8}, false);
    // Several uneven segments a sample; and more channels than a block or a stretch takes at once.
    add_each_order({3, 13, 11, 72}, true);
    add_each_order({2, 11, 531}, true);
    add_each_order({2, 3, 2056}, true);
  }

  void add_each_order(const Shape& shape, bool relu) const {
    Tensors inputs{real(shape), f32({shape.back()}), f32({shape.back()})};
    add(kSampleNorm, inputs, SampleNormAttributes{relu});
    inputs.insert(inputs.end(), {f32({shape[0], 2}), real(shape)});
    add(kSampleNormGrad, inputs, SampleNormAttributes{relu});
    inputs.push_back(real(shape));
    add(kSampleNormGrad, inputs, SampleNormAttributes{.relu = relu, .weight_gradients = false});
    add(kSampleNormSecondGrad, inputs, SampleNormAttributes{relu});
  }
};

const RegisterCases<SampleNormCases> kCases("sample_norm");

}  // namespace
}  // namespace tally::reference
