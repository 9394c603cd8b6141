#include "benchmarks/harness/result_json.h"

#include "benchmarks/harness/ranks/ranks_json.h"
#include "benchmarks/harness/training/training_json.h"
#include "benchmarks/harness/version.h"

namespace tally {
namespace {

Json config_json(const ResolvedConfiguration& config) {
  return {{"model", config.model},
          {"device", config.device},
          {"precision", config.precision},
          {"batch_size", or_null(config.batch_size)},
          {"ranks", config.replication.ranks},
          {"threads", or_null(config.threads)},
          {"data", config.data},
          {"seed", config.seed},
          {"set", object_of(config.settings)},
          {"framework", config.framework},
          {"weights", or_null(config.weights)},
          {"memory_limit", or_null(config.memory_limit)},
          {"optimize", config.optimize ? "all" : "none"},
          {"passes_off", config.passes_off},
          {"kernel", object_of(config.pinned_kernels)},
          {"without_kernel", config.excluded_kernels},
          {"deterministic", config.deterministic},
          {"debug_plan", config.debug_plan},
          {"accumulation", config.replication.accumulation},
          {"bucket_bytes", config.replication.bucket_bytes},
          {"wire", config.replication.wire == DType::f32 ? "fp32" : "bf16"},
          {"shard_optimizer", config.replication.shard_optimizer}};
}

Json machine_json(const Machine& machine) {
  return {{"hardware", machine.hardware.empty() ? Json() : Json(machine.hardware)},
          {"libraries", object_of(machine.libraries)},
          {"version", kVersion},
          {"commit", kCommit.empty() ? Json() : Json(kCommit)},
          {"ceilings",
           {{"flops_per_second", or_null(machine.ceilings.flops())},
            {"matmul_flops_per_second", or_null(machine.ceilings.matmul_flops)},
            {"arithmetic_flops_per_second", or_null(machine.ceilings.arithmetic_flops)},
            {"bytes_per_second", or_null(machine.ceilings.copy_bytes)}}}};
}

Json throughput_json(const Timing& timing, const std::string& unit) {
  return {{"value", timing.throughput.value},
          {"unit", unit + "/s"},
          {"low", or_null(timing.throughput.interval, &Interval::low)},
          {"high", or_null(timing.throughput.interval, &Interval::high)},
          {"tokens_per_second", or_null(timing.tokens_per_second)}};
}

Json step_seconds_json(const Timing& timing) {
  return {{"median", timing.median_seconds},
          {"p10", timing.p10_seconds},
          {"p90", timing.p90_seconds},
          {"mean", timing.mean_seconds}};
}

Json memory_json(const MemoryUse& memory) {
  Json json{{"peak_bytes", or_null(memory.peak_bytes)},
            {"at_peak", nullptr},
            {"reserved_bytes", or_null(memory.reserved_bytes)},
            {"untracked_bytes", or_null(memory.untracked_bytes())},
            {"process_peak_bytes", or_null(memory.process_peak_bytes)},
            {"idle_bytes", or_null(memory.idle_bytes)},
            {"by_layer", nullptr},
            {"timeline", nullptr}};
  if (!memory.ledger) return json;
  json["by_layer"] = object_of(memory.ledger->at_peak_by_layer);
  for (size_t category = 0; category < kCategoryCount; ++category) {
    const std::string name(format_as(static_cast<Category>(category)));
    json["at_peak"][name] = memory.ledger->at_peak.at(category);
    Json& series = json["timeline"][name];
    for (const BytesByCategory& bytes : memory.ledger->timeline) series.push_back(bytes.at(category));
  }
  return json;
}

Json kernels_json(const Result& result) {
  Json kernels;
  for (const KernelUse& kernel : result.kernels) {
    kernels.push_back({{"op", kernel.op},
                       {"variant", kernel.variant},
                       {"layer", kernel.layer},
                       {"calls", kernel.calls},
                       {"seconds", kernel.seconds},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes},
                       {"roofline", or_null(roofline_share(kernel, result.machine.ceilings))}});
  }
  return kernels;
}

Json power_json(const Power& power) {
  return {{"clock_hertz", or_null(power.clock_hertz)},
          {"memory_clock_hertz", or_null(power.memory_clock_hertz)},
          {"throttle_reasons", power.clock_hertz ? Json(power.throttle_reasons) : Json()},
          {"watts", or_null(power.watts)},
          {"joules_per_step", or_null(power.joules_per_step)}};
}

Json inference_json(const InferenceFigures& figures) {
  return {{"quality", figures.quality.empty() ? Json() : object_of(figures.quality)},
          {"item", figures.item},
          {"latency_seconds",
           {{"median", figures.median_seconds},
            {"p99", figures.p99_seconds},
            {"mean", figures.mean_seconds},
            {"requests", figures.requests}}},
          {"items_per_second", figures.items_per_second},
          {"cost_per_item", or_null(figures.cost_per_item)}};
}

Json recomputation_json(const RecomputationCost& cost) {
  return {{"extra_flops", cost.extra_flops}, {"unlimited_bytes", cost.unlimited_bytes}};
}

Json baseline_modes_json(const std::vector<BaselineMode>& modes) {
  Json rows;
  for (const BaselineMode& mode : modes) {
    rows.push_back({{"mode", mode.name},
                    {"status", format_as(mode.status)},
                    {"message", mode.message.empty() ? Json() : Json(mode.message)},
                    {"throughput", or_null(mode.throughput, &Estimate::value)},
                    {"peak_bytes", or_null(mode.peak_bytes)},
                    {"reserved_bytes", or_null(mode.reserved_bytes)},
                    {"warm_loss", or_null(mode.warm_loss)}});
  }
  return rows;
}

}  // namespace

std::string format_json(const Result& result) {
  const std::optional<Timing>& timing = result.timing;
  const std::optional<StepSchedule> schedule =
      result.communication ? result.communication->schedule : std::nullopt;
  const Json json{
      {"format_version", 1},
      {"task", result.task},
      {"status", format_as(result.status)},
      {"message", result.message.empty() ? Json() : Json(result.message)},
      {"config", config_json(result.config)},
      {"machine", machine_json(result.machine)},
      {"parameters", or_null(result.parameters)},
      {"throughput", timing ? throughput_json(*timing, result.unit) : Json()},
      {"steps", or_null(timing, &Timing::steps)},
      {"warmup_steps", or_null(timing, &Timing::warmup_steps)},
      {"step_seconds", timing ? step_seconds_json(*timing) : Json()},
      {"first_step_seconds", or_null(result.first_step_seconds)},
      {"loss", {{"first", or_null(result.first_loss)}, {"last", or_null(result.last_loss)}}},
      {"flops_per_step",
       {{"model", or_null(result.model_flops)}, {"executed", or_null(result.executed_flops)}}},
      {"phases", result.phases.empty() ? Json() : object_of(result.phases)},
      {"utilization",
       {{"compute", or_null(result.utilization.compute)},
        {"flops", or_null(result.utilization.flops)},
        {"cpu", or_null(result.utilization.cpu)}}},
      {"power", power_json(result.power)},
      {"training", result.training ? training_json(*result.training) : Json()},
      {"inference", result.inference ? inference_json(*result.inference) : Json()},
      {"recomputation", result.recomputation ? recomputation_json(*result.recomputation) : Json()},
      {"communication", result.communication ? communication_json(*result.communication) : Json()},
      {"forecast", schedule
                       ? forecast_json(forecast_scaling(*schedule, usual_links(result.communication->link)))
                       : Json()},
      {"baseline_modes", baseline_modes_json(result.baseline_modes)},
      {"notes", result.notes},
      {"warnings", result.warnings},
      {"memory", memory_json(result.memory)},
      {"inference_memory", result.inference_memory ? memory_json(*result.inference_memory) : Json()},
      {"kernels", kernels_json(result)}};
  return to_text(json);
}

}  // namespace tally
