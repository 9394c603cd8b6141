// cuDNN plans without a GPU when it is given a description of one, so it can judge what we ask of it.

#if TALLY_HAS_CUDA

#include <algorithm>

#include "engine/runtime/library_report.h"
#include "kernels/cuda/convolution.h"
#include "kernels/reference/cases.h"
#include "tests/kernels/cuda/every_model.h"
#include "tests/support/support.h"

namespace tally::cuda {
namespace {

constexpr const char* kH100 = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "oversizedSharedMemoryPerBlock": 0, "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32,
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "supportCoopLaunch": 1, "isTccDriver": 0,
  "pciDeviceId": 0, "cudaDeviceId": 0})";

class CudnnOnPaper : public testing::TestWithParam<Precision> {
 protected:
  void SetUp() override {
    const Tensor ones = graph.input({}, {graph.dtype(), {1, 1, 1, 1}});
    const Node& node = convolve(ones, ones, Window::centered(1)).node();
    const auto fails =
        test::fails_with([&] { cudnn_engines(node, GetParam(), kH100); }, {"SUBLIBRARY_LOADING"});
    if (fails) GTEST_SKIP() << "this cuDNN does not load without a driver: " << fails.message();
  }

  void expect_engines(const Node& node, bool of_a_model) {
    if (!node.op->name.starts_with(kConvolution.name) || !has_fusible_epilogue(node)) return;
    SCOPED_TRACE(node.signature());
    const CudnnEngines engines = cudnn_engines(node, GetParam(), kH100);
    EXPECT_GT(engines.count, 0);
    if (GetParam() == Precision::fp32) {
      EXPECT_EQ(engines.on_tensor_cores, 0);
    } else if (of_a_model) {
      EXPECT_GT(engines.on_tensor_cores, 0);
    }
    ++asked;
  }

  Graph graph{{GetParam()}};
  int asked = 0;
};

TEST_P(CudnnOnPaper, HasAnEngineForEverySharedCase) {
  for (const Node* node : reference::record_op_cases(graph)) expect_engines(*node, false);
  EXPECT_GT(asked, 0);
}

TEST_P(CudnnOnPaper, GivesEveryModelOnCudaTensorCoresWithinTheWorkspaceUnlessInFp32) {
  const auto device = test::device_or_skip("Cuda");
  if (device == nullptr) return;
  test::for_each_node_of_every_model(*device, GetParam(),
                                     [&](const Node& node) { expect_engines(node, true); });
  EXPECT_GT(asked, 0);
}

INSTANTIATE_TEST_SUITE_P(In, CudnnOnPaper, testing::Values(Precision::fp32, Precision::tf32, Precision::bf16),
                         [](const auto& precision) { return std::string(format_as(precision.param)); });

TEST(WithoutGpu, CudnnIsFoundAndNamesItsVersionAndFile) {
  const auto cudnn = std::ranges::find(all_libraries(), "cuDNN", &LibraryReport::name);
  ASSERT_NE(cudnn, all_libraries().end());
  EXPECT_TRUE(cudnn->describe().starts_with("9.") && cudnn->describe().ends_with("/libcudnn.so.9"))
      << cudnn->describe();
}

}  // namespace
}  // namespace tally::cuda

#endif
