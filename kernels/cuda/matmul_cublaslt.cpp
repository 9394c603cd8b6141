// cuBLASLt, one call a term. Its heuristic's best few algorithms are the configurations that get tuned.

#include <cublasLt.h>

#include <algorithm>

#include "engine/ops/matmul.h"
#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/cuda/runtime/libraries.h"

namespace tally::cuda {
namespace {

using Addend = MatmulDimensions::Addend;

constexpr int kMostAlgorithms = 6;
constexpr uint64_t kWorkspaceBytes = uint64_t{8} << 20;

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
    check_cublas(
        TALLY_NVIDIA(cublaslt, cublasLtMatmulDescSetAttribute)(&operation, attribute, &value, sizeof value));
  }

  void find_algorithms(const Gpu& gpu, const Node& node) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check_cublas(
        TALLY_NVIDIA(cublaslt, cublasLtMatmulPreferenceInit_internal)(&preference, sizeof preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_cublas(TALLY_NVIDIA(cublaslt, cublasLtMatmulPreferenceSetAttribute)(&preference, attribute,
                                                                                &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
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

Launch prepare(const Node& node, const KernelContext& context) {
  const MatmulDimensions dimensions = matmul_dimensions(node);
  std::vector<Term> terms;
  for (size_t index = 0; index < dimensions.depths.size(); ++index) terms.emplace_back(node, index, context);

  return [&gpu = gpu_of(context), terms, addend = dimensions.addend,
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
          &term.algorithms[std::min(choice, term.algorithms.size() - 1)].algo, operands.workspace,
          kWorkspaceBytes, gpu.queue.for_library()));
    }
  };
}

const RegisterVariant kCublasLt({
    .op = &kMatmul,
    .backend = "cuda",
    .name = "cublaslt",
    .supports = [](const Node& node, const KernelContext&) { return !node.as<MatmulAttributes>().panels; },
    .workspace = [](const Node&, const KernelContext&) { return static_cast<int64_t>(kWorkspaceBytes); },
    .configurations =
        [](const Node& node, const KernelContext& context) {
          return static_cast<int>(Term(node, 0, context).algorithms.size());
        },
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda
