// Convolutions by oneDNN: an outside judge of our own, and the way to AMX. Images stay as they are; only the
// filter, which changes every step anyway, goes through the layout that oneDNN chose.
#include "engine/ops/convolution.h"
#include "kernels/cpu/onednn_call.h"

namespace tally::cpu {
namespace {

using onednn::Layout;
using onednn::Tag;

/// The workspace holds the filter in oneDNN's layout, and then its scratchpad.
struct Recipe {
  dnnl::primitive_desc description;
  Layout x, y, own_filter, chosen_filter;

  int64_t filter_bytes() const {
    return round_up(static_cast<int64_t>(chosen_filter.get_size()), kBlockAlignment);
  }
  int64_t workspace_bytes() const {
    return filter_bytes() + static_cast<int64_t>(description.scratchpad_desc().get_size());
  }
};

Layout channels_last(const Shape& shape, DType dtype, Tag tag = Tag::acdb) {
  return onednn::layout_of(permuted(shape, {0, 3, 1, 2}), dtype, tag);
}

std::optional<Recipe> make_recipe(const Node& node) {
  // A plan makes room for the largest workspace, whichever variant wins.
  constexpr double kSmallWorkspace = 8 << 20;
  if (node.as<ConvolutionAttributes>().epilogue != Epilogue{}) return std::nullopt;
  const ConvolutionDimensions size = convolution_dimensions(node);
  const DType dtype = node.inputs[0].dtype();
  const Layout x = channels_last(size.input_shape(), dtype);
  const Layout y = channels_last(size.output_shape(), dtype);
  const auto filter = [&](DType stored, Tag tag) { return channels_last(size.filter_shape(), stored, tag); };
  const dnnl::memory::dims stride{size.window.stride.height, size.window.stride.width};
  const dnnl::memory::dims padding{size.window.padding.height, size.window.padding.width};
  const dnnl::engine& engine = onednn::engine();
  const dnnl::primitive_attr attributes = onednn::planned_attributes();
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;

  const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training, kDirect,
                                                          x, filter(dtype, Tag::any), y, stride, padding,
                                                          padding, attributes, kAllowEmpty);
  if (!forward) return std::nullopt;
  const DType stored = node.types[0].dtype;
  Recipe recipe{forward, x, y, filter(stored, Tag::acdb)};
  if (node.is(kConvolutionInputGrad)) {
    recipe.description = dnnl::convolution_backward_data::primitive_desc(
        engine, kDirect, x, filter(stored, Tag::any), y, stride, padding, padding, forward, attributes,
        kAllowEmpty);
  } else if (node.is(kConvolutionFilterGrad)) {
    recipe.description = dnnl::convolution_backward_weights::primitive_desc(
        engine, kDirect, x, filter(stored, Tag::any), y, stride, padding, padding, forward, attributes,
        kAllowEmpty);
  }
  if (!onednn::is_usable(recipe.description)) return std::nullopt;
  recipe.chosen_filter = node.is(kConvolutionFilterGrad) ? recipe.description.diff_weights_desc(0)
                                                         : recipe.description.weights_desc(0);
  if (static_cast<double>(recipe.workspace_bytes()) > std::max(kSmallWorkspace, node.bytes()))
    return std::nullopt;
  return recipe;
}

onednn::Call reordering(const Layout& from, const Layout& to) {
  const dnnl::reorder::primitive_desc description(onednn::engine(), from, onednn::engine(), to);
  return {dnnl::reorder(description), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Recipe& recipe = onednn::remembered<make_recipe>(node, context).value();
  const bool is_forward = node.is(kConvolution);
  const bool makes_filter = node.is(kConvolutionFilterGrad);
  const bool makes_x = !is_forward && !makes_filter;
  const onednn::Call convolve(
      dnnl::primitive(recipe.description),
      {{makes_x ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, recipe.x},
       {is_forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, recipe.y},
       {makes_filter ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, recipe.chosen_filter},
       {DNNL_ARG_SCRATCHPAD, recipe.description.scratchpad_desc()}});
  const onednn::Call reorder = makes_filter ? reordering(recipe.chosen_filter, recipe.own_filter)
                                            : reordering(recipe.own_filter, recipe.chosen_filter);
  return [=, filter_bytes = recipe.filter_bytes()](const Operands& operands) {
    void* filter = operands.workspace;
    void* scratchpad = static_cast<std::byte*>(filter) + filter_bytes;
    void* first = operands.inputs[0];
    void* result = operands.outputs[0];
    if (makes_filter) {
      convolve.run({first, operands.inputs[1], filter, scratchpad});
      reorder.run({filter, result});
    } else {
      reorder.run({operands.inputs[1], filter});
      convolve.run({is_forward ? first : result, is_forward ? result : first, filter, scratchpad});
    }
  };
}

RegisterVariant register_for(const Op& op) {
  return RegisterVariant({
      .op = &op,
      .backend = "cpu",
      .name = "onednn",
      .supports =
          [](const Node& node, const KernelContext& context) {
            return onednn::remembered<make_recipe>(node, context).has_value();
          },
      .workspace =
          [](const Node& node, const KernelContext& context) {
            return onednn::remembered<make_recipe>(node, context).value().workspace_bytes();
          },
      .prepare = prepare,
  });
}

[[maybe_unused]] const std::array kVariants{register_for(kConvolution), register_for(kConvolutionInputGrad),
                                            register_for(kConvolutionFilterGrad)};

}  // namespace
}  // namespace tally::cpu
