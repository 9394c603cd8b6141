// cuBLASLt, one call a term. Its heuristic's best few algorithms are the configurations that get tuned.

#include <cublasLt.h>

#include <algorithm>

#include "engine/ops/matmul.h"
#include "engine/ops/pointwise.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/cuda/runtime/libraries.h"

namespace tally::cuda {
namespace {

using Addend = MatmulDimensions::Addend;

constexpr int kMostAlgorithms = 6;

/// A deep product with a small result fills the GPU only if it has room to split its depth.
uint64_t library_bytes(const Node& node) {
  constexpr int64_t kLeast = 2 << 20, kMost = 32 << 20, kDepthASplit = 1024;
  const int64_t splits = std::ranges::max(matmul_dimensions(node).depths) / kDepthASplit;
  return round_up(
      std::min(kLeast + (splits > 1 ? splits * node.types[0].count() * size_of(DType::f32) : 0), kMost),
      kBlockAlignment);
}

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLASLt: {}", TALLY_NVIDIA(cublaslt, cublasLtGetStatusString)(status));
}

/// cuBLASLt is column-major, so it sees each of our matrices transposed.
cublasLtMatrixLayoutOpaque_t describe(const TensorType& matrix) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatrixLayoutInit_internal)(
      &layout, sizeof layout, matrix.dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F, matrix.shape[1],
      matrix.shape[0], matrix.shape[1]));
  return layout;
}

/// One term, computed as its transpose: b first, then a.
struct Term {
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a, b, result;
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms;

  Term(const Node& node, size_t index, const KernelContext& context)
      : a(describe(node.inputs[2 * index].type())),
        b(describe(node.inputs[2 * index + 1].type())),
        result(describe(node.types[0])) {
    const auto& attributes = node.as<MatmulAttributes>();
    check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmulDescInit_internal)(
        &operation, sizeof operation,
        context.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, attributes.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, attributes.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (index == 0 && matmul_dimensions(node).addend == Addend::bias)
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    find_algorithms(gpu_of(context), node);
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, const Value& value) {
    check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmulDescSetAttribute)(
        &operation, attribute, static_cast<const void*>(&value), sizeof value));
  }

  void find_algorithms(const Gpu& gpu, const Node& node) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check_cublas(
        TALLY_NVIDIA(cublaslt, cublasLtMatmulPreferenceInit_internal)(&preference, sizeof preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmulPreferenceSetAttribute)(&preference, attribute,
                                                                                &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, library_bytes(node));
    // Partial sums stay in fp32 and are added in a fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, uint32_t{kTensorAlignment});
    }
    int found = 0;
    algorithms.resize(kMostAlgorithms);
    check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmulAlgoGetHeuristic)(
        gpu.cublaslt, &operation, &b, &a, &result, &result, &preference, kMostAlgorithms, algorithms.data(),
        &found));
    require(found > 0, "cuBLASLt has no algorithm for {}", node.signature());
    algorithms.resize(found);
  }
};

Launch prepare_terms(const Node& node, const KernelContext& context) {
  const MatmulDimensions dimensions = matmul_dimensions(node);
  std::vector<Term> terms;
  terms.reserve(dimensions.depths.size());
  for (size_t index = 0; index < dimensions.depths.size(); ++index) terms.emplace_back(node, index, context);

  return [&gpu = gpu_of(context), terms, addend = dimensions.addend, bytes = library_bytes(node),
          choice = static_cast<size_t>(context.configuration)](const Operands& operands) mutable {
    if (addend == Addend::bias) terms[0].set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.inputs.back());
    for (size_t index = 0; index < terms.size(); ++index) {
      Term& term = terms[index];
      const bool starts_from_addend = index == 0 && addend == Addend::full;
      const float alpha = 1;
      const float beta = index > 0 || starts_from_addend ? 1 : 0;
      check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmul)(
          gpu.cublaslt, &term.operation, &alpha, operands.inputs[2 * index + 1], &term.b,
          operands.inputs[2 * index], &term.a, &beta,
          starts_from_addend ? operands.inputs.back() : operands.outputs[0], &term.result,
          operands.outputs[0], &term.result,
          &term.algorithms[std::min(choice, term.algorithms.size() - 1)].algo, operands.workspace, bytes,
          gpu.queue.for_library()));
    }
  };
}

/// Each call stores its result, so in bf16 a sum of several terms would be rounded after every one.
bool sums_in_workspace(const Node& node) {
  return node.types[0].dtype == DType::bf16 && node.as<MatmulAttributes>().terms > 1;
}

/// Such a sum as two nodes: its terms in f32, then the addend and the one rounding.
struct WideSum {
  Graph graph;
  const Node *terms, *rounding;

  explicit WideSum(const Node& node) {
    MatmulAttributes attributes = node.as<MatmulAttributes>();
    attributes.dtype = DType::f32;
    Tensors inputs;
    for (const Tensor& input : node.inputs) inputs.push_back(graph.input({}, input.type()));
    const auto addend = inputs.begin() + 2 * std::ptrdiff_t{attributes.terms};
    terms = &graph.record(kMatmul, {inputs.begin(), addend}, attributes);
    Tensors parts{terms->output()};
    Expression sum{{Scalar::input, {0}}};
    if (addend != inputs.end()) {
      parts.push_back(*addend);
      sum.insert(sum.end(), {{Scalar::input, {1}}, {Scalar::add, {0, 1}}});
    }
    rounding = &graph.record(kPointwise, parts, PointwiseAttributes{sum, node.types[0]});
  }
};

Launch prepare(const Node& node, const KernelContext& context) {
  if (!sums_in_workspace(node)) return prepare_terms(node, context);
  const WideSum sum(node);
  return [multiply = prepare_terms(*sum.terms, context),
          round = plainest_variant(*sum.rounding, context).prepare(*sum.rounding, context),
          bytes = library_bytes(node), factors = std::ssize(sum.terms->inputs)](const Operands& operands) {
    void* wide = static_cast<std::byte*>(operands.workspace) + bytes;
    multiply({.inputs = operands.inputs, .outputs = {wide}, .workspace = operands.workspace});
    Operands parts{.inputs = {wide}, .outputs = operands.outputs};
    parts.inputs.insert(parts.inputs.end(), operands.inputs.begin() + factors, operands.inputs.end());
    parts.settled.resize(parts.inputs.size());
    round(parts);
  };
}

int64_t workspace(const Node& node, const KernelContext&) {
  return static_cast<int64_t>(library_bytes(node)) +
         (sums_in_workspace(node) ? node.types[0].count() * size_of(DType::f32) : 0);
}

int configurations(const Node& node, const KernelContext& context) {
  const auto count = [&](const Node& terms) {
    return static_cast<int>(Term(terms, 0, context).algorithms.size());
  };
  return sums_in_workspace(node) ? count(*WideSum(node).terms) : count(node);
}

const RegisterVariant kCublasLt({
    .op = &kMatmul,
    .backend = "cuda",
    .name = "cublaslt",
    .supports = [](const Node& node, const KernelContext&) { return !node.as<MatmulAttributes>().panels; },
    .workspace = workspace,
    .configurations = configurations,
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda
