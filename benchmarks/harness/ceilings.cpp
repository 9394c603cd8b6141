#include "benchmarks/harness/ceilings.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "engine/core/files.h"
#include "engine/core/random.h"
#include "engine/core/stopwatch.h"
#include "engine/ops/ops.h"
#include "engine/runtime/trial.h"

namespace tally {
namespace {

double best_seconds(const Node& node, const KernelContext& context, TuningOptions tuning) {
  constexpr double kBudgetSeconds = 0.3;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  Tuner tuner(context.device, context.precision, std::move(tuning));
  const Launch& launch = tuner.kernel_for(node).launch;
  Trial trial(node, context);
  double best = kNever;
  for (const Stopwatch spent; spent.seconds() < kBudgetSeconds;)
    best = std::min(best, trial.time(launch, kNever));
  return best;
}

double measure_matmul(const KernelContext& context) {
  const DeviceInfo& device = context.device.info();
  const int64_t side = !device.is_host ? 4096 : device.threads > 8 ? 3072 : 1152;
  Graph graph({context.precision});
  const TensorType type{graph.dtype(), {side, side}};
  const Node& product = matmul(graph.input("a", type), graph.input("b", type)).node();
  return product.flops() / best_seconds(product, context, {});
}

/// A kernel, since Device::copy may use just one of the host's threads. Untuned, since comparing outputs of
/// this size would take longer than all the rest.
double measure_copy(const KernelContext& context) {
  const int64_t mebibytes = context.device.info().is_host ? 128 : 256;
  Graph graph({context.precision});
  const Node& copy = (graph.input("x", {DType::f32, {mebibytes * 256, 1024}}) * 2.0).node();
  return copy.bytes() / best_seconds(copy, context, {.deterministic = true});
}

}  // namespace

Ceilings ceilings_of(Device& device, Precision precision, bool remeasure) {
  const std::filesystem::path file =
      cache_directory() /
      fmt::format("ceilings-{:016x}-{}.txt", stable_hash(device.info().fingerprint()), precision);
  // In the file, 0 stands for a device that has no arithmetic loop. A damaged file is measured again.
  double product = 0;
  double copy = 0;
  double arithmetic = 0;
  char end = 0;
  if (!remeasure && std::ifstream(file) >> product >> copy >> arithmetic >> end && end == ';' &&
      product > 0 && copy > 0) {
    return {product, arithmetic > 0 ? std::optional(arithmetic) : std::nullopt, copy};
  }

  fmt::print(stderr, "Measuring the {} ceilings of {}\n", precision, device.info().name);
  Ceilings ceilings;
  try {
    ceilings.arithmetic_flops = device.measure_arithmetic_peak(precision);
    ceilings.matmul_flops = product = measure_matmul({device, precision});
    ceilings.copy_bytes = copy = measure_copy({device, precision});
    write_atomically(file, [&](std::ostream& stream) {
      stream << fmt::format("{} {} {} ;\n", product, copy, ceilings.arithmetic_flops.value_or(0));
    });
  } catch (const std::exception& error) {
    fmt::print(stderr, "The ceilings are not cached: {}\n", error.what());
  }
  return ceilings;
}

std::vector<Precision> precisions_of(const Device& device) {
  if (device.info().is_host) return {Precision::fp32, Precision::bf16};
  return {Precision::fp32, Precision::tf32, Precision::bf16};
}

}  // namespace tally
