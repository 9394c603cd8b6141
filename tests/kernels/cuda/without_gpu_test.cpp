// What can be known of the CUDA back end on a machine with no GPU.

#include <gtest/gtest.h>

#include <algorithm>

#include "engine/runtime/backends.h"
#include "tests/support/support.h"

#if TALLY_HAS_CUDA
#include <set>

#include "engine/ops/pointwise_batch.h"
#include "engine/passes/passes.h"
#include "kernels/cuda/pointwise.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/reference/cases.h"
#include "tests/kernels/cuda/every_model.h"
#include "tests/support/graphs.h"
#endif

namespace tally {
namespace {

TEST(WithoutGpu, AskingForOneSaysWhyAndAutoTakesTheCpu) {
  if (has_nvidia_driver()) GTEST_SKIP() << "this machine has an NVIDIA driver";
  EXPECT_TRUE(test::fails_with([] { open_device("cuda"); }, {"no NVIDIA driver"}));
  EXPECT_EQ(open_device("auto")->info().backend, "cpu");
}

#if TALLY_HAS_CUDA

bool has_gpu_variant(const Node& node) {
  return std::ranges::any_of(all_variants(), [&](const Variant& variant) {
    return variant.backend == "cuda" && variant.op == node.op;
  });
}

TEST(WithoutGpu, EveryGeneratedKernelCompiles) {
  std::set<std::string> sources;
  const auto collect = [&](const std::vector<const Node*>& nodes) {
    for (const Node* node : nodes) {
      if (node->is(kPointwise) || node->is(kPointwiseBatch)) sources.insert(cuda::pointwise_source(*node));
    }
  };
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    Graph cases({precision});
    collect(reference::record_op_cases(cases));
    for (const bool split_fused_ops : {false, true}) {
      const auto step = test::seq2seq_step({precision, split_fused_ops});
      collect(run_passes(step->graph, {{}, has_gpu_variant}, {}).live_nodes());
    }
  }
  ASSERT_GT(sources.size(), 30U);
  for (const std::string& source : sources) {
    EXPECT_TRUE(cuda::compile_source(source, 90).starts_with("\177ELF")) << source;
  }
  EXPECT_TRUE(cuda::compile_source(*sources.begin(), 80).starts_with("\177ELF"));
}

TEST(EveryModelOnCuda, HasAKernelForEachOpAndItsGeneratedOnesCompile) {
  const auto device = test::device_or_skip("Cuda");
  if (device == nullptr) return;
  std::set<std::string> sources;
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    test::for_each_node_of_every_model(*device, precision, [&](const Node& node) {
      if (node.is(kPointwise) || node.is(kPointwiseBatch)) sources.insert(cuda::pointwise_source(node));
    });
  }
  ASSERT_FALSE(sources.empty());
  for (const std::string& source : sources) {
    EXPECT_TRUE(cuda::compile_source(source, 90).starts_with("\177ELF")) << source;
  }
}

TEST(WithoutGpu, ACompileErrorCarriesTheCompilersWords) {
  EXPECT_TRUE(test::fails_with([] { cuda::compile_source("int x = missing;", 90); }, {"missing"}));
}

#endif

}  // namespace
}  // namespace tally
