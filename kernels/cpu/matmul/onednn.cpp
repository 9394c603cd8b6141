// Products by oneDNN, one call a term: an outside judge of our own, and the way to AMX.
#include "kernels/cpu/matmul/onednn.h"

#include <omp.h>

#include <map>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "engine/ops/matmul.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

using Addend = MatmulDimensions::Addend;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

Layout matrix(int64_t rows, int64_t columns, DType dtype, Tag tag = Tag::ab) {
  return {{rows, columns},
          dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32,
          tag};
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

std::optional<Recipe> make_recipe(const Node& node, int threads) {
  const auto& form = node.as<MatmulAttributes>();
  const auto [rows, columns, depths, addend] = matmul_dimensions(node);
  const DType dtype = node.inputs[0].dtype();
  const std::optional<Tag> b_tag = form.panels        ? tag_of(*form.panels, dtype)
                                   : form.transpose_b ? Tag::ba
                                                      : Tag::ab;
  if (!b_tag) return std::nullopt;

  omp_set_num_threads(threads);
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
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_deterministic(true);
    attributes.set_post_ops(afterwards);
    term.description = {engine(),
                        matrix(rows, depths[index], dtype, form.transpose_a ? Tag::ba : Tag::ab),
                        matrix(depths[index], columns, dtype, *b_tag),
                        is_last && addend == Addend::bias ? matrix(1, columns, form.dtype) : Layout(),
                        matrix(rows, columns, term.writes_partial ? DType::f32 : form.dtype),
                        attributes,
                        /*allow_empty=*/true};
    // Its reference kernels are a thousand times slower, and would make tuning take minutes.
    if (!term.description || std::string_view(term.description.impl_info_str()).starts_with("ref"))
      return std::nullopt;
    recipe.scratchpad_bytes = std::max(recipe.scratchpad_bytes,
                                       static_cast<int64_t>(term.description.scratchpad_desc().get_size()));
    recipe.terms.push_back(term);
  }
  return recipe;
}

/// Planning asks about each of an unrolled loop's equal nodes.
const std::optional<Recipe>& recipe_for(const Node& node, const KernelContext& context) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, std::optional<Recipe>> recipes;
  const std::scoped_lock lock(mutex);
  const int threads = context.device.info().threads;
  const auto [entry, is_new] = recipes.try_emplace({node.signature(), threads});
  if (is_new) entry->second = make_recipe(node, threads);
  return entry->second;
}

/// One term's primitive, with arguments that a launch only has to point at its operands.
class Call {
 public:
  explicit Call(const Term& term) : primitive_(term.description), writes_partial_(term.writes_partial) {
    const auto& description = term.description;
    a_ = add_argument(DNNL_ARG_SRC, description.src_desc());
    b_ = add_argument(DNNL_ARG_WEIGHTS, description.weights_desc());
    bias_ = add_argument(DNNL_ARG_BIAS, description.bias_desc());
    result_ = add_argument(DNNL_ARG_DST, description.dst_desc());
    scratchpad_ = add_argument(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
    if (term.adds_partial) {
      const int role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(*term.adds_partial) | DNNL_ARG_SRC_1;
      partial_ =
          add_argument(role, {description.dst_desc().get_dims(), dnnl::memory::data_type::f32, Tag::ab});
    }
  }

  void run(const dnnl::stream& stream, const Operands& operands, size_t term, void* scratchpad) const {
    a_.set_data_handle(operands.inputs[2 * term]);
    b_.set_data_handle(operands.inputs[2 * term + 1]);
    result_.set_data_handle(writes_partial_ ? operands.workspace : operands.outputs[0]);
    if (bias_) bias_.set_data_handle(operands.inputs.back());
    if (partial_) partial_.set_data_handle(operands.workspace);
    if (scratchpad_) scratchpad_.set_data_handle(scratchpad);
    const dnnl_status_t status = dnnl_primitive_execute(
        primitive_.get(), stream.get(), static_cast<int>(arguments_.size()), arguments_.data());
    require(status == dnnl_success, "a oneDNN product failed with status {}", static_cast<int>(status));
  }

 private:
  dnnl::memory add_argument(int role, const Layout& layout) {
    if (layout.get_size() == 0) return {};
    dnnl::memory memory(layout, engine(), DNNL_MEMORY_NONE);
    arguments_.push_back({role, memory.get()});
    return memory;
  }

  dnnl::matmul primitive_;
  bool writes_partial_;
  dnnl::memory a_, b_, bias_, partial_, result_, scratchpad_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

Launch prepare(const Node& node, const KernelContext& context) {
  const Recipe& recipe = recipe_for(node, context).value();
  const Team team(context.device.info().threads);
  omp_set_num_threads(team.size());
  const int64_t addend_bytes = matmul_dimensions(node).addend == Addend::full ? node.types[0].bytes() : 0;
  return [team, addend_bytes, calls = std::vector<Call>(recipe.terms.begin(), recipe.terms.end()),
          partial_bytes = recipe.partial_bytes, stream = dnnl::stream(engine())](const Operands& operands) {
    omp_set_num_threads(team.size());
    if (operands.outputs[0] != operands.inputs.back())
      team.copy(operands.outputs[0], operands.inputs.back(), addend_bytes);
    for (size_t term = 0; term < calls.size(); ++term) {
      calls[term].run(stream, operands, term, static_cast<std::byte*>(operands.workspace) + partial_bytes);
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
