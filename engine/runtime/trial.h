#pragma once

#include "engine/core/host_tensor.h"
#include "engine/runtime/variant.h"

namespace tally {

/// Bytes of this value are NaN as f32 and as bf16.
inline constexpr uint8_t kPoison = 0xff;

/// Whether device memory still holds nothing but poison.
bool is_poisoned(Device& device, const std::byte* address, int64_t bytes);

/// Seeded values that are valid for each of the node's inputs.
std::vector<HostTensor> sample_inputs(const Node& node, uint64_t seed = 0);

/// The largest difference over the largest expected magnitude; infinite when anything is NaN.
double relative_error(std::span<const double> actual, std::span<const double> expected);
double relative_error(const HostTensor& actual, const HostTensor& expected);

/// The relative error that rounding explains in a kernel for this node.
double error_tolerance(const Node& node, Precision precision);

/// One node alone on a device, with sample inputs and guarded memory: for tuning, checks and benchmarks.
class Trial {
 public:
  Trial(const Node& node, const KernelContext& context, uint64_t seed = 0);

  std::vector<HostTensor> inputs() const;

  /// Runs once on fresh inputs and poisoned outputs. Gives the outputs, then any updated inputs, and
  /// throws if the kernel wrote just outside its tensors. `in_place` exercises Op::reusable_input.
  std::vector<HostTensor> run(const Launch& launch, bool in_place = false);
  /// As `run`, but of a large output it gives only some evenly spread stretches, its two ends among them.
  std::vector<HostTensor> spot_check(const Launch& launch);

  /// `repeats` launches in a row, as a Program would replay them.
  std::unique_ptr<Replay> capture(const Launch& launch, int repeats);

  /// Seconds a launch: the best of a few rounds, or of one if it takes longer than `give_up_seconds`.
  double time(const Launch& launch, double give_up_seconds);

 private:
  std::byte* allocate_guarded(int64_t bytes);
  void upload_inputs();
  std::vector<HostTensor> run(const Launch& launch, bool in_place, int64_t most_stretches);
  HostTensor download(const void* address, const TensorType& type, int64_t most_stretches);

  const Node& node_;
  Device& device_;
  /// Each input repeats its own.
  std::vector<HostTensor> periods_;
  std::vector<std::pair<Buffer, int64_t>> buffers_;
  Operands operands_;
};

}  // namespace tally
