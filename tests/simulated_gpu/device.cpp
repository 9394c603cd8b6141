// A GPU in host memory, and what kernels call of the real back end's runtime.

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/core/host_tensor.h"
#include "engine/ops/pointwise_batch.h"
#include "engine/runtime/backends.h"
#include "kernels/cuda/pointwise.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/reference/cases.h"
#include "kernels/reference/reference.h"
#include "tests/simulated_gpu/grid.h"

cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

namespace tally::cuda {
namespace {

constexpr int kHopper = 90;

class SimulatedGpu final : public Device {
 public:
  Gpu gpu{kHopper, simulated::kMultiprocessors, Queue(true)};

  const DeviceInfo& info() const override { return info_; }
  void* acquire(int64_t bytes, Space space) override { return host_->acquire(bytes, space); }
  void release(void* address, int64_t bytes, Space space) noexcept override {
    host_->release(address, bytes, space);
  }
  void copy(void* destination, const void* source, int64_t bytes) override {
    host_->copy(destination, source, bytes);
  }
  void fill(void* destination, uint8_t value, int64_t bytes) override {
    host_->fill(destination, value, bytes);
  }
  void synchronize() override {}
  std::unique_ptr<Event> make_event() override { return host_->make_event(); }
  std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) override {
    return host_->capture(std::move(launches));
  }
  MemoryStatus memory_status() override { return host_->memory_status(); }

 private:
  std::unique_ptr<Device> host_ = open_device("cpu", 1);
  DeviceInfo info_{.backend = "simulated",
                   .name = "simulated GPU",
                   .hardware = "none",
                   .is_host = false,
                   .traits = {.matrix_row_multiple = 64, .has_lanes = true}};
};

/// In place of cuBLASLt, for the kernels and steps that build on it.
Launch prepare_product(const Node& original, const KernelContext&) {
  const auto graph = std::make_shared<Graph>();
  Tensors inputs;
  for (const Tensor& input : original.inputs) inputs.push_back(graph->input({}, input.type()));
  return [graph, &node = graph->record(*original.op, inputs, original.attributes)](const Operands& operands) {
    reference::Inputs values;
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      HostTensor input(node.inputs[at].type());
      std::ranges::copy_n(operands.input<std::byte>(at), input.type.bytes(), input.bytes.begin());
      values.push_back(input.values());
    }
    encode(reference::evaluate(node, values)[0], node.types[0].dtype, operands.output<std::byte>());
  };
}

const RegisterVariant kProduct(
    {.op = &kMatmul, .backend = "simulated", .name = "reference", .prepare = prepare_product});

std::map<const void*, int> allowed_shared_bytes;

}  // namespace

Gpu& gpu_of(const KernelContext& context) { return dynamic_cast<SimulatedGpu&>(context.device).gpu; }

OwnedStream create_stream(bool) { return {}; }

void allow_shared_memory(const void* kernel, int bytes) {
  require(bytes <= 227 << 10, "no GPU gives a block {} bytes of shared memory", bytes);
  allowed_shared_bytes[kernel] = bytes;
}

void Queue::launch(const void* kernel, const LaunchShape& shape, void** arguments) {
  static std::mutex one_grid;
  const std::scoped_lock lock(one_grid);
  const auto& call = *static_cast<const simulated::Call*>(kernel);
  if (call.kernel == nullptr) simulated::compile_generated_kernels();
  require(shape.blocks > 0 && shape.blocks <= INT32_MAX && shape.threads > 0 && shape.threads <= 1024,
          "a GPU cannot launch {} blocks of {} threads", shape.blocks, shape.threads);
  const int allowed = allowed_shared_bytes.try_emplace(call.kernel, 48 << 10).first->second;
  require(shape.shared_bytes <= allowed, "a kernel that is allowed {} bytes of shared memory asks for {}",
          allowed, shape.shared_bytes);
  simulated::run_grid(call, shape, arguments);
  note(Last::own_kernel);
}

extern "C" Device* open_simulated_gpu() {
  // Asking for the shared cases' generated kernels now has them compiled in one go.
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    Graph graph({precision});
    for (const Node* node : reference::record_op_cases(graph)) {
      if (node->is(kPointwise) || node->is(kPointwiseBatch))
        load_kernel(pointwise_source(*node), "pointwise", kHopper);
    }
  }
  return new SimulatedGpu;
}

}  // namespace tally::cuda
