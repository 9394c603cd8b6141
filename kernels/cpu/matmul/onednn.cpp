// Products by oneDNN, one call a term: an outside judge of our own, and the way to AMX.
#include "kernels/cpu/matmul/onednn.h"

#include "engine/ops/matmul.h"
#include "kernels/cpu/onednn_call.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

using Addend = MatmulDimensions::Addend;
using onednn::Layout;
using onednn::Tag;

Layout matrix(int64_t rows, int64_t columns, DType dtype, Tag tag = Tag::ab) {
  return onednn::layout_of({rows, columns}, dtype, tag);
}

std::optional<Tag> tag_of(const PanelLayout& layout, DType dtype) {
  if (layout.storage != dtype || layout.depth_multiple != 16 * layout.group ||
      layout.group * size_of(dtype) != 4)
    return std::nullopt;
  if (layout.width == 64) return layout.group == 1 ? Tag::BA16a64b : Tag::BA16a64b2a;
  if (layout.width == 16) return layout.group == 1 ? Tag::BA16a16b : Tag::BA16a16b2a;
  return std::nullopt;
}

struct Term {
  dnnl::matmul::primitive_desc description;
  /// A bf16 result is rounded once: all terms but the last add up in f32 in the workspace.
  bool writes_partial;
  /// The number of the post-op that adds those.
  std::optional<int> adds_partial;
};

/// The calls that make up a product. The workspace holds the partial sums and then oneDNN's scratchpad.
struct Recipe {
  std::vector<Term> terms;
  int64_t partial_bytes = 0;
  int64_t scratchpad_bytes = 0;
};

std::optional<Recipe> make_recipe(const Node& node) {
  const auto& form = node.as<MatmulAttributes>();
  const auto [rows, columns, depths, addend] = matmul_dimensions(node);
  const DType dtype = node.inputs[0].dtype();
  const std::optional<Tag> b_tag = form.panels        ? tag_of(*form.panels, dtype)
                                   : form.transpose_b ? Tag::ba
                                                      : Tag::ab;
  if (!b_tag) return std::nullopt;

  Recipe recipe;
  const bool has_partial = form.dtype != DType::f32 && form.terms > 1;
  if (has_partial) recipe.partial_bytes = round_up(rows * columns * size_of(DType::f32), kBlockAlignment);
  for (int index = 0; index < form.terms; ++index) {
    const bool is_last = index == form.terms - 1;
    Term term{.writes_partial = has_partial && !is_last};
    const bool starts_result = has_partial ? is_last : index == 0;
    dnnl::post_ops afterwards;
    if (starts_result ? addend == Addend::full : index > 0) afterwards.append_sum();
    if (has_partial && is_last) {
      term.adds_partial = afterwards.len();
      afterwards.append_binary(dnnl::algorithm::binary_add, matrix(rows, columns, DType::f32));
    }
    dnnl::primitive_attr attributes = onednn::planned_attributes();
    attributes.set_post_ops(afterwards);
    term.description = {onednn::engine(),
                        matrix(rows, depths[index], dtype, form.transpose_a ? Tag::ba : Tag::ab),
                        matrix(depths[index], columns, dtype, *b_tag),
                        is_last && addend == Addend::bias ? matrix(1, columns, form.dtype) : Layout(),
                        matrix(rows, columns, term.writes_partial ? DType::f32 : form.dtype),
                        attributes,
                        /*allow_empty=*/true};
    if (!onednn::is_usable(term.description)) return std::nullopt;
    recipe.scratchpad_bytes = std::max(recipe.scratchpad_bytes,
                                       static_cast<int64_t>(term.description.scratchpad_desc().get_size()));
    recipe.terms.push_back(term);
  }
  return recipe;
}

const std::optional<Recipe>& recipe_for(const Node& node, const KernelContext& context) {
  return onednn::remembered<make_recipe>(node, context);
}

onednn::Call call_for(const Term& term) {
  const auto& description = term.description;
  const Layout sums = onednn::layout_of(description.dst_desc().get_dims(), DType::f32, Tag::ab);
  return {dnnl::matmul(description),
          {{DNNL_ARG_SRC, description.src_desc()},
           {DNNL_ARG_WEIGHTS, description.weights_desc()},
           {DNNL_ARG_BIAS, description.bias_desc()},
           {DNNL_ARG_DST, description.dst_desc()},
           {DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()},
           {DNNL_ARG_ATTR_MULTIPLE_POST_OP(term.adds_partial.value_or(0)) | DNNL_ARG_SRC_1,
            term.adds_partial ? sums : Layout()}}};
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Recipe& recipe = recipe_for(node, context).value();
  std::vector<onednn::Call> calls;
  std::ranges::transform(recipe.terms, std::back_inserter(calls), call_for);
  const int64_t addend_bytes = matmul_dimensions(node).addend == Addend::full ? node.types[0].bytes() : 0;
  return
      [&recipe, calls, addend_bytes, team = Team(context.device.info().threads)](const Operands& operands) {
        const std::vector<void*>& inputs = operands.inputs;
        if (operands.outputs[0] != inputs.back()) team.copy(operands.outputs[0], inputs.back(), addend_bytes);
        for (size_t term = 0; term < calls.size(); ++term) {
          calls[term].run({inputs[2 * term], inputs[2 * term + 1], inputs.back(),
                           recipe.terms[term].writes_partial ? operands.workspace : operands.outputs[0],
                           static_cast<std::byte*>(operands.workspace) + recipe.partial_bytes,
                           operands.workspace});
        }
      };
}

/// Every sequence length brings large products of its own, and trying two kernels on each takes half a minute
/// in all, for nothing: ours is near the peak there. Products on panels are the same for all lengths.
bool supports(const Node& node, const KernelContext& context) {
  constexpr double kMostFlopsToTry = 2.5e8;
  if (uses_amx(node, context)) return true;
  return (node.as<MatmulAttributes>().panels || node.flops() <= kMostFlopsToTry) && recipe_for(node, context);
}

const RegisterVariant kOneDnn{{
    .op = &kMatmul,
    .backend = "cpu",
    .name = "onednn",
    .supports = supports,
    .workspace =
        [](const Node& node, const KernelContext& context) {
          const Recipe& recipe = recipe_for(node, context).value();
          return recipe.partial_bytes + recipe.scratchpad_bytes;
        },
    .prepare = prepare,
}};

}  // namespace

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

bool has_amx() {
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
}

bool uses_amx(const Node& matmul, const KernelContext& context) {
  return matmul.inputs[0].dtype() == DType::bf16 && has_amx() && recipe_for(matmul, context);
}

}  // namespace tally::cpu
