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

constexpr double kNever = std::numeric_limits<double>::infinity();

double best_seconds(const std::function<double()>& time_once) {
  constexpr double kBudgetSeconds = 0.25;
  double best = kNever;
  for (const Stopwatch spent; spent.seconds() < kBudgetSeconds;) best = std::min(best, time_once());
  return best;
}

double measure_matmul(Device& device, Precision precision) {
  const int64_t side = !device.info().is_host ? 4096 : device.info().threads > 8 ? 3072 : 1152;
  Graph graph({precision});
  const TensorType type{graph.dtype(), {side, side}};
  const Node& product = matmul(graph.input("a", type), graph.input("b", type)).node();
  const Launch launch = Tuner(device, precision, {}).kernel_for(product).launch;
  Trial trial(product, {device, precision});
  return product.flops() / best_seconds([&] { return trial.time(launch, kNever); });
}

/// In place, since a CPU reads each line before it writes it, and a copy would not count those reads.
double measure_traffic(Device& device, Precision precision) {
  constexpr int kRepeats = 8;
  constexpr uint8_t kOrdinaryFloats = 0x3f;
  const TensorType type{DType::f32, {device.info().is_host ? 1 << 16 : 1 << 17, 1024}};
  Graph graph({precision});
  const Node& negation = (graph.input("x", type) * -1.0).node();
  const Launch launch = Tuner(device, precision, {.deterministic = true}).kernel_for(negation).launch;
  const Buffer values =
      device.allocator().allocate({type.bytes(), Space::device, Category::workspace, "ceiling"});
  device.fill(values.get(), kOrdinaryFloats, type.bytes());
  const Operands operands{.inputs = {values.get()}, .outputs = {values.get()}, .settled = {false}};
  const std::unique_ptr<Replay> replay =
      device.capture(std::vector(kRepeats, BoundLaunch{launch, operands, "ceiling"}));
  return kRepeats * negation.bytes() / best_seconds([&] {
           const Stopwatch watch;
           replay->enqueue();
           device.synchronize();
           return watch.seconds();
         });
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
    ceilings.matmul_flops = product = measure_matmul(device, precision);
    ceilings.copy_bytes = copy = measure_traffic(device, precision);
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
