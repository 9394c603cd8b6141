// cuDNN's convolutions. The best few engines that its heuristics offer are the configurations that get tuned.

#include <algorithm>

#include "engine/ops/pointwise.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/hopper_correlation.h"
#include "kernels/cuda/runtime/cudnn_graph.h"

namespace tally::cuda {
namespace {

constexpr int kMostEngines = 5;

enum TensorId : int64_t { kFirst = 1, kSecond, kResult, kBias, kAddend, kFirstVirtual };

/// cuDNN names the axes as [batch, channels, height, width] whatever their order in memory.
Descriptor describe(const TensorType& type, int64_t id) {
  const Shape& shape = type.shape;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type.dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
           std::vector{shape[0], shape[3], shape[1], shape[2]})
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
           std::vector<int64_t>{shape[1] * shape[2] * shape[3], 1, shape[2] * shape[3], shape[3]})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kTensorAlignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= kFirstVirtual)
      .finalize();
}

Descriptor describe(const Window& window) {
  const auto pair = [](Extent extent) { return std::vector{extent.height, extent.width}; };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, pair(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pair(window.padding))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, pair({1, 1}))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, pair(window.stride))
      .finalize();
}

/// What cuDNN calls one of our ops and its parts.
struct Names {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t first, second, result, window, alpha, beta;
};

Names names_of(const Node& node) {
#define TALLY_NAMES(operation, stem, first, second, result)                                             \
  {                                                                                                     \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR,                                       \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_##first,                                              \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_##second,                                             \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_##result,                                             \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_CONV_DESC,                                            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##stem##_BETA \
  }
  if (node.is(kConvolution)) return TALLY_NAMES(FORWARD, FORWARD, X, W, Y);
  if (node.is(kConvolutionInputGrad)) return TALLY_NAMES(BACKWARD_DATA, BWD_DATA, DY, W, DX);
  return TALLY_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DY, DW);
#undef TALLY_NAMES
}

/// x plus `other`, or without it the ReLU of x.
Descriptor describe_pointwise(const Descriptor& x, const std::optional<Descriptor>& other,
                              const Descriptor& y) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
           other ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (!other)
    function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  if (other) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
  return operation.finalize();
}

/// A node as cuDNN can run it. Its engines want every tensor in the operands' dtype, so an f32 bias is cast
/// before, and an f32 filter gradient after, by way of the start of the workspace.
struct Problem {
  const Node& node;
  Precision precision;
  const Epilogue& whole_epilogue = node.as<ConvolutionAttributes>().epilogue;
  /// The part that cuDNN runs. A pointwise kernel does the rest.
  Epilogue epilogue = has_fusible_epilogue(node) ? whole_epilogue : Epilogue{.addend = whole_epilogue.addend};
  DType dtype = node.inputs[0].dtype();
  TensorType result{dtype, node.types[0].shape};
  TensorType bias{dtype, {1, 1, 1, result.shape.back()}};
  bool casts_bias = epilogue.bias && dtype != DType::f32;
  bool casts_result = result != node.types[0];
  /// With no bias there is no fused engine, but every engine can add to what the result holds.
  bool accumulates = epilogue.addend && !epilogue.bias;

  bool is_true_fp32() const { return dtype == DType::f32 && precision != Precision::tf32; }

  int64_t cast_bytes() const {
    return round_up(casts_result ? result.bytes() : casts_bias ? bias.bytes() : 0, kBlockAlignment);
  }

  /// Tensor cores work in place, given whole 16-byte packs of channels, and need room only for partial sums.
  /// Otherwise the good engines first copy the images, to pad their channels or to put them first.
  int64_t engine_bytes() const {
    const int64_t partial_sums = std::min(int64_t{16} << 20, 512 * result.bytes());
    const ConvolutionDimensions size = convolution_dimensions(node);
    const int64_t pack = kTensorAlignment / size_of(dtype);
    const int64_t in = round_up(size.in, pack);
    const int64_t out = round_up(size.out, pack);
    int64_t copied = 2 * out * size.window.size.area() * in;
    const bool reorders = is_true_fp32() || (dtype == DType::f32 && (in != size.in || out != size.out));
    if (reorders || in != size.in) copied += size.batch * size.input.area() * in;
    if (reorders || out != size.out)
      copied += size.batch * size.output.area() * out * (epilogue.addend ? 2 : 1);
    return partial_sums + copied * size_of(dtype);
  }

  /// In the one order that the fused engines know: convolution, addend, bias, ReLU.
  std::vector<Descriptor> operations() const {
    std::vector<std::optional<Descriptor>> steps;
    if (epilogue.bias && epilogue.addend) steps.emplace_back(describe(result, kAddend));
    if (epilogue.bias) steps.emplace_back(describe(bias, kBias));
    if (epilogue.relu) steps.emplace_back();
    std::vector<Descriptor> values;
    values.reserve(steps.size() + 1);
    for (int64_t step = 0; step < std::ssize(steps); ++step)
      values.push_back(describe({DType::f32, result.shape}, kFirstVirtual + step));
    values.push_back(describe(result, kResult));

    const Names names = names_of(node);
    std::vector all{Descriptor(names.operation)
                        .set(names.first, describe(node.inputs[0].type(), kFirst))
                        .set(names.second, describe(node.inputs[1].type(), kSecond))
                        .set(names.result, values[0])
                        .set(names.window, describe(node.as<ConvolutionAttributes>().window))
                        .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                        .set(names.beta, CUDNN_TYPE_FLOAT, accumulates ? 1.0F : 0.0F)
                        .finalize()};
    for (size_t step = 0; step < steps.size(); ++step)
      all.push_back(describe_pointwise(values[step], steps[step], values[step + 1]));
    return all;
  }

  std::vector<EnginePlan> plans(const EngineTarget& target, bool ordered, int most) const {
    EngineSearch search{.workspace_bytes = engine_bytes(), .most = most};
    // Each of these loses more than the precision that was asked for.
    for (const auto note :
         {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
          CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
          CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13}) {
      search.refused.set(note);
    }
    search.refused.set(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, is_true_fp32());
    (ordered ? search.refused : search.required).set(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
    return find_plans(operations(), target, search);
  }
};

using Cast = std::function<void(void* from, void* to)>;

Cast prepare_cast(const TensorType& from, DType to, const KernelContext& context) {
  Graph graph;
  const Node& node = graph.record(kPointwise, {graph.input({}, from)},
                                  PointwiseAttributes{{{Scalar::input, {0}}}, {to, from.shape}});
  return [launch = plainest_variant(node, context).prepare(node, {context.device, context.precision})](
             void* source, void* target) {
    launch({.inputs = {source}, .outputs = {target}, .settled = {false}});
  };
}

/// The steps of an epilogue that cuDNN leaves, in place on the result. Empty if there are none.
Launch prepare_rest(const Problem& problem, const KernelContext& context) {
  const Epilogue& epilogue = problem.whole_epilogue;
  if (problem.epilogue == epilogue) return {};
  Graph graph;
  Tensors inputs{graph.input({}, problem.result)};
  std::vector<int> sources;
  Expression steps{{Scalar::input, {0}}};
  const auto push = [&](const Instruction& step) {
    steps.push_back(step);
    return static_cast<int>(steps.size()) - 1;
  };
  const auto read = [&](int source) {
    sources.push_back(source);
    inputs.push_back(graph.input({}, problem.node.inputs[source].type()));
    return push({Scalar::input, {static_cast<int>(sources.size())}});
  };
  int value = 0;
  if (epilogue.bias) value = push({Scalar::add, {value, read(epilogue.bias_input())}});
  if (epilogue.gate)
    value = push({Scalar::select, {read(epilogue.gate_input()), value, push({Scalar::constant})}});
  if (epilogue.relu) push({Scalar::relu, {value}});
  const Node& node = graph.record(kPointwise, inputs, PointwiseAttributes{steps, problem.result});
  return
      [sources, launch = plainest_variant(node, context).prepare(node, {context.device, context.precision})](
          const Operands& operands) {
        Operands own{.inputs = {operands.outputs[0]},
                     .outputs = {operands.outputs[0]},
                     .settled = std::vector<bool>(1 + sources.size())};
        for (const int source : sources) own.inputs.push_back(operands.inputs[source]);
        launch(own);
      };
}

template <bool Ordered>
Launch prepare(const Node& node, const KernelContext& context) {
  Gpu& gpu = gpu_of(context);
  const Problem problem{node, context.precision};
  const std::vector<EnginePlan> plans = problem.plans({cudnn_of(gpu)}, Ordered, context.configuration + 1);
  require(!plans.empty(), "cuDNN has no engine for {}; --kernel {}=plain runs it", node.signature(),
          node.op->name);
  const auto cast_if = [&](bool needed, const TensorType& from, DType to) {
    return needed ? prepare_cast(from, to, context) : Cast();
  };

  return [&gpu, plan = plans.back(), epilogue = problem.epilogue,
          addend_input = problem.whole_epilogue.addend_input(), finish = prepare_rest(problem, context),
          cast_bytes = problem.cast_bytes(),
          cast_bias = cast_if(problem.casts_bias, {DType::f32, problem.bias.shape}, problem.dtype),
          copy_addend = cast_if(problem.accumulates, problem.result, problem.dtype),
          cast_result = cast_if(problem.casts_result, problem.result, DType::f32)](const Operands& operands) {
    void* result = cast_result ? operands.workspace : operands.outputs[0];
    std::vector<int64_t> ids{kFirst, kSecond, kResult};
    std::vector<void*> addresses{operands.inputs[0], operands.inputs[1], result};
    if (epilogue.bias) {
      void* bias = operands.inputs[epilogue.bias_input()];
      if (cast_bias) cast_bias(bias, operands.workspace);
      ids.push_back(kBias);
      addresses.push_back(cast_bias ? operands.workspace : bias);
    }
    if (epilogue.addend) {
      void* addend = operands.inputs[addend_input];
      if (!copy_addend) {
        ids.push_back(kAddend);
        addresses.push_back(addend);
      } else if (addend != result) {
        copy_addend(addend, result);
      }
    }
    plan.launch(gpu, ids, addresses, static_cast<std::byte*>(operands.workspace) + cast_bytes);
    if (cast_result) cast_result(result, operands.outputs[0]);
    if (finish) finish(operands);
  };
}

/// Engines that add atomically are a variant of their own, and matter only where tensor cores are ruled out.
template <bool Ordered>
Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = Ordered ? "cudnn" : "cudnn_atomic",
          .rank = Ordered ? 3 : 2,
          .deterministic = Ordered,
          .supports =
              [](const Node& node, const KernelContext& context) {
                const int64_t largest = std::max(
                    {node.inputs[0].type().count(), node.inputs[1].type().count(), node.types[0].count()});
                return largest <= INT32_MAX &&
                       (has_fusible_epilogue(node) || hopper::can_convolve(node, context)) &&
                       (Ordered || Problem{node, context.precision}.is_true_fp32()) && has_cudnn();
              },
          .workspace =
              [](const Node& node, const KernelContext& context) {
                const Problem problem{node, context.precision};
                return problem.cast_bytes() + problem.engine_bytes();
              },
          .configurations =
              [](const Node& node, const KernelContext& context) {
                // Counting the engines would take longer than all the rest of a start with a warm cache.
                if (Ordered) return kMostEngines;
                return static_cast<int>(
                    Problem{node, context.precision}.plans({cudnn_of(gpu_of(context))}, Ordered, 1).size());
              },
          .prepare = prepare<Ordered>};
}

const RegisterVariant kForward(variant_for<true>(kConvolution));
const RegisterVariant kForInput(variant_for<true>(kConvolutionInputGrad));
const RegisterVariant kForFilter(variant_for<true>(kConvolutionFilterGrad));
const RegisterVariant kAtomicForInput(variant_for<false>(kConvolutionInputGrad));
const RegisterVariant kAtomicForFilter(variant_for<false>(kConvolutionFilterGrad));

}  // namespace

CudnnEngines cudnn_engines(const Node& node, Precision precision, const std::string& gpu_description) {
  CudnnEngines engines;
  const Problem problem{node, precision};
  for (const EnginePlan& plan : problem.plans({nullptr, gpu_description}, true, kMostEngines)) {
    ++engines.count;
    engines.on_tensor_cores += plan.notes[CUDNN_NUMERICAL_NOTE_TENSOR_CORE] ? 1 : 0;
  }
  return engines;
}

}  // namespace tally::cuda
