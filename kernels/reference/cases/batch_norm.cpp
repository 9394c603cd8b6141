#include "engine/ops/norm_steps.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct BatchNormCases : CaseFamily {
  /// Any x or dy that is not read from its first channel on has `margin` more channels at its end too.
  void add_step(const Op& op, NormInput last, int64_t rows, const NormAttributes& attributes,
                int64_t margin) const {
    Tensors inputs;
    for (const NormPart& part : attributes.parts) {
      const auto rows_from = [&](int64_t start) {
        return real({rows, start + part.channels + (start > 0 ? margin : 0)});
      };
      inputs.push_back(rows_from(part.x_start));
      for (int index = 1; !part.copies && index <= static_cast<int>(last); ++index) {
        const auto role = static_cast<NormInput>(index);
        inputs.push_back(role == NormInput::dy
                             ? rows_from(part.dy_start)
                             : f32(role == NormInput::count ? Shape{} : Shape{part.channels}));
      }
    }
    if (attributes.residual) inputs.push_back(real({rows, attributes.parts[0].channels}));
    if (attributes.masked) inputs.push_back(i32({rows}));
    add(op, inputs, attributes);
  }

  void add_steps(int64_t rows, NormAttributes attributes, int64_t margin = 0) const {
    add_step(kNormalize, NormInput::bias, rows, attributes, margin);
    attributes.residual = false;
    add_step(kNormInputGrad, NormInput::count, rows, attributes, margin);
    if (attributes.parts.size() > 1) return;
    add_step(kNormMoments, NormInput::x, rows, attributes, margin);
    add_step(kNormWeightGrad, NormInput::dy, rows, attributes, margin);
  }

  void record() {
    constexpr double kEpsilon = 1e-3;
    const Activation relu = Activation::relu();
    const Activation capped = Activation::relu(0.5);
    add_steps(2, {{{1}}, kEpsilon});
    add_steps(9, {{{5}}, kEpsilon, capped, true, true});
    add_steps(7, {{{3, 2, 1}}, kEpsilon, relu}, 1);
    add_steps(5, {{{2, 1, 0}, {3, 1, 0, true}, {4}}, kEpsilon, relu}, 2);
    add_steps(2100, {{{24}}, kEpsilon, capped, false, true});
    add_steps(150, {{{531}}, kEpsilon, relu, true});
    add_steps(70, {{{1064, 8, 16}}, kEpsilon}, 8);
    add_steps(300, {{{48, 8, 0, true}, {264}, {32, 16, 24}}, kEpsilon, relu}, 8);

    const Shape shape{2, 3, 2, 3};
    for (const Activation& activation : {Activation{}, relu, capped}) {
      add(batch_norm(real(shape), f32({3}), f32({3}), kEpsilon, {.activation = activation}).y);
      add(batch_norm(real(shape), f32({3}), f32({3}), kEpsilon, {real(shape), activation, i32({2, 6})}).y);
    }

    for (const int norms : {1, 70}) {
      Tensors inputs;
      for (int norm = 0; norm < norms; ++norm) {
        const Shape shape_of_norm{1 + 7 * norm};
        inputs.insert(inputs.end(), {f32(shape_of_norm), f32(shape_of_norm), f32(shape_of_norm),
                                     f32(shape_of_norm), f32({})});
      }
      add(kTrackMoments, inputs, TrackingAttributes{0.1});
    }
  }
};

const RegisterCases<BatchNormCases> kCases("batch_norm");

}  // namespace
}  // namespace tally::reference
