// A whole chain of pointwise ops as one generated kernel: each input is read once, in 16-byte packs.

#include "kernels/cuda/pointwise.h"

#include <algorithm>
#include <bit>

#include "engine/ops/pointwise.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/cuda/runtime/cuda_device.h"

namespace tally::cuda {
namespace {

constexpr std::string_view kBasics =
#include "basics_text.inc"
    ;

constexpr std::string_view kPrologue = R"(
using namespace tally::cuda;
constexpr float one = 1, zero = 0;
__device__ inline float choose(bool condition, float yes, float no) { return condition ? yes : no; }
)";

std::string_view element_name(DType dtype) {
  if (dtype == DType::i32) return "int";
  if (dtype == DType::u8) return "unsigned char";
  return dtype == DType::bf16 ? "Bf16" : "float";
}

int pack_length(const BroadcastLayout& layout) { return layout.extents.back() % 8 == 0 ? 8 : 1; }

/// Declares value `index`, for one lane of the packs x0, x1 and so on.
std::string statement(const Instruction& instruction, size_t index, const BroadcastLayout& layout) {
  const auto& [function, operands, constant] = instruction;
  if (function == Scalar::input) {
    return fmt::format("const float v{} = x{}[{}];", index, operands[0],
                       layout.strides[operands[0]].back() == 0 ? "0" : "lane");
  }
  if (function == Scalar::constant) {
    return fmt::format("const float v{} = __uint_as_float({}U);", index,
                       std::bit_cast<uint32_t>(static_cast<float>(constant)));
  }
  std::string bindings;
  for (int operand = 0; operand < info_of(function).arity; ++operand) {
    bindings += fmt::format("const float {} = v{}; ", "abc"[operand], operands.at(operand));
  }
  return fmt::format("float v{0}; {{ {1}v{0} = {2}; }}", index, bindings, info_of(function).formula);
}

Launch prepare(const Node& node, const KernelContext& context) {
  Gpu& gpu = gpu_of(context);
  const void* kernel = load_kernel(pointwise_source(node), "pointwise", gpu.architecture);
  const BroadcastLayout layout = broadcast_layout(node);
  const int64_t count = node.types[0].count();
  std::vector<int64_t> sizes{count};
  sizes.insert(sizes.end(), layout.extents.begin(), layout.extents.end());
  for (const auto& strides : layout.strides) sizes.insert(sizes.end(), strides.begin(), strides.end());

  return [&gpu, kernel, sizes,
          shape = threads_for(count / pack_length(layout))](const Operands& operands) mutable {
    std::array<void*, kMostExpressionInputs + 1> tensors{operands.outputs[0]};
    std::ranges::copy(operands.inputs, tensors.begin() + 1);
    std::array<void*, 2> arguments{&tensors, sizes.data()};
    gpu.queue.launch(kernel, shape, arguments.data());
  };
}

const RegisterVariant kGenerated({.op = &kPointwise, .backend = "cuda", .name = "nvrtc", .prepare = prepare});

}  // namespace

std::string pointwise_source(const Node& node) {
  const auto& [expression, type] = node.as<PointwiseAttributes>();
  const BroadcastLayout layout = broadcast_layout(node);
  const size_t rank = layout.extents.size();
  const int lanes = pack_length(layout);

  std::string source = fmt::format("{}{}", kBasics.substr(kBasics.find("namespace")), kPrologue);
  const auto line = [&](const std::string& text) { source += text + '\n'; };
  line(fmt::format("struct Tensors {{ void *output, *inputs[{}]; }};", kMostExpressionInputs));
  line(fmt::format("struct Sizes {{ Index count, extents[{}]{}; }};", rank,
                   node.inputs.empty() ? "" : fmt::format(", strides[{}][{}]", node.inputs.size(), rank)));
  line("extern \"C\" __global__ void pointwise(Tensors tensors, Sizes sizes) {");
  line("wait_for_previous_kernel();");
  line(fmt::format("const Index at = thread_index() * {};", lanes));
  line("if (at >= sizes.count) return;");
  line("Index i0 = at;");
  for (size_t axis = rank - 1; axis > 0; --axis) {
    line(fmt::format("const Index i{0} = i0 % sizes.extents[{0}]; i0 /= sizes.extents[{0}];", axis));
  }
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    std::string offset;
    for (size_t axis = 0; axis < rank; ++axis)
      offset += fmt::format(" + i{1} * sizes.strides[{0}][{1}]", input, axis);
    line(fmt::format("const auto x{0} = load<{1}>(static_cast<const {2}*>(tensors.inputs[{0}]){3});", input,
                     layout.strides[input].back() == 0 ? 1 : lanes, element_name(node.inputs[input].dtype()),
                     offset));
  }
  line(fmt::format("Pack<float, {0}> result;\n#pragma unroll\nfor (int lane = 0; lane < {0}; ++lane) {{",
                   lanes));
  for (size_t index = 0; index < expression.size(); ++index)
    line(statement(expression[index], index, layout));
  line(fmt::format("result.set(lane, v{});\n}}", expression.size() - 1));
  line(fmt::format("store(static_cast<{}*>(tensors.output) + at, result);\n}}", element_name(type.dtype)));
  return source;
}

}  // namespace tally::cuda
