#include "benchmarks/harness/result_screen.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "benchmarks/harness/text.h"

namespace tally {
namespace {

/// A label and a list of facts, which is no line at all when none is known.
class Line {
 public:
  explicit Line(std::string_view label) : label_(label) {}

  Line& add(std::string fact) {
    facts_.push_back(std::move(fact));
    return *this;
  }
  template <class Value, class Format>
  Line& add(std::string_view pattern, const std::optional<Value>& value, Format format) {
    return value ? add(fmt::format(fmt::runtime(pattern), format(*value))) : *this;
  }
  std::string text() const {
    return facts_.empty() ? "" : fmt::format("{:<13}{}\n", label_, fmt::join(facts_, ", "));
  }

 private:
  std::string_view label_;
  std::vector<std::string> facts_;
};

auto in(std::string_view unit) {
  return [unit](double value) { return format_si(value, unit); };
}

std::string heading(const Result& result) {
  const ResolvedConfiguration& config = result.config;
  if (!result.parameters) return "";
  Line model("Model");
  model.add(config.model).add("{}parameters", std::optional<double>(result.parameters), [](double count) {
    return count < 1000 ? fmt::format("{} ", count) : format_si(count, " ");
  });
  model.add("batch {}", config.batch_size, std::identity{}).add(config.precision);
  model.add(config.data == "synthetic" ? "synthetic data" : "data " + config.data);
  if (config.replication.ranks > 1) model.add(fmt::format("{} ranks", config.replication.ranks));
  if (config.replication.accumulation > 1)
    model.add(fmt::format("{} batches an update", config.replication.accumulation));
  if (config.framework != "tally") model.add("in " + config.framework);
  if (!config.optimize) model.add("not optimised");
  if (config.debug_plan) model.add("debug plan");
  Line device("Device");
  device.add(config.device).add(result.machine.hardware);
  if (config.device == "cpu") device.add("threads: {}", config.threads, std::identity{});
  return model.text() + device.text() + '\n';
}

std::string speed(const Result& result) {
  Line throughput("Throughput");
  Line step("Step");
  if (const std::optional<Timing>& timing = result.timing) {
    const auto& [value, interval] = timing->throughput;
    throughput.add(fmt::format("{} {}/s", format_number(value), result.unit) +
                   (interval ? fmt::format(" (95%: {} to {})", format_number(interval->low),
                                           format_number(interval->high))
                             : ""));
    throughput.add("{} tokens/s", timing->tokens_per_second, format_number);
    step.add(fmt::format("median {} (p10 {}, p90 {}) of {}", format_seconds(timing->median_seconds),
                         format_seconds(timing->p10_seconds), format_seconds(timing->p90_seconds),
                         timing->steps));
    step.add("first done after {}", result.first_step_seconds, format_seconds);
  }
  Line phases("Phases");
  for (const auto& [name, seconds] : result.phases) {
    if (result.timing && (seconds > 0 || name != "communication")) {
      phases.add(name + ' ' + format_percent(seconds / result.timing->mean_seconds));
    }
  }
  return throughput.text() + step.text() + phases.text();
}

std::string effort(const Result& result) {
  const auto& [compute, flops, cpu] = result.utilization;
  const Ceilings& ceilings = result.machine.ceilings;
  Line power("Power");
  power.add("{}", result.power.watts, in("W")).add("{} a step", result.power.joules_per_step, in("J"));
  power.add("clock {}", result.power.clock_hertz, in("Hz"))
      .add("memory {}", result.power.memory_clock_hertz, in("Hz"));
  for (const std::string& reason : result.power.throttle_reasons) power.add("throttled by " + reason);
  return Line("Loss")
             .add("first {}", result.first_loss, format_number)
             .add("last {}", result.last_loss, format_number)
             .text() +
         Line("Work a step")
             .add("model {}", result.model_flops, in("FLOP"))
             .add("executed {}", result.executed_flops, in("FLOP"))
             .text() +
         Line("Utilisation")
             .add("compute {}", compute, format_percent)
             .add("FLOP/s {}", flops, format_percent)
             .add("CPU {}", cpu, format_percent)
             .text() +
         (ceilings.flops() ? Line("Ceilings").add(format_ceilings(ceilings)).text() : "") + power.text();
}

std::string communication(const Result& result) {
  if (!result.communication) return "";
  const Communication& used = *result.communication;
  Line ranks("Ranks");
  ranks.add(used.topology).add(used.library == "none" ? "nothing to exchange" : used.library);
  if (used.ranks.size() > 1) {
    const auto [least, most] = std::ranges::minmax(used.ranks, {}, &Communication::Rank::throughput);
    ranks.add(fmt::format("{} to {} {}/s each", format_number(least.throughput),
                          format_number(most.throughput), result.unit));
    ranks.add(fmt::format("the slowest is {} on {}", used.slowest_rank, used.ranks[used.slowest_rank].host));
  }
  return ranks.text() +
         Line("Exchange")
             .add("{} sent a step", used.bytes_sent, in("B"))
             .add("in {}", used.seconds, format_seconds)
             .add("of which {} exposed", used.exposed_seconds, format_seconds)
             .add("link {}", used.link, format_link)
             .text() +
         Line("Scaling")
             .add("efficiency {}", used.scaling_efficiency, format_percent)
             .add("one rank alone does {}", used.one_rank_throughput, format_number)
             .text() +
         (used.schedule ? '\n' + format_forecast(
                                     forecast_scaling(*used.schedule, usual_links(used.link), {8, 64, 1024}),
                                     result.unit + "/s")
                        : "");
}

std::string largest_layers(const MemoryLedger& ledger) {
  constexpr size_t kShown = 5;
  std::vector<std::pair<std::string, int64_t>> layers(ledger.at_peak_by_layer.begin(),
                                                      ledger.at_peak_by_layer.end());
  std::ranges::stable_sort(layers, std::greater{}, &std::pair<std::string, int64_t>::second);
  Line line("By layer");
  for (const auto& [name, bytes] : layers | std::views::take(kShown))
    line.add(fmt::format("{} {}", name.empty() ? "(none)" : name, format_bytes(bytes)));
  return line.text();
}

std::string recomputation(const Result& result) {
  if (!result.recomputation) return "";
  const auto [extra_flops, unlimited_bytes] = *result.recomputation;
  return Line("Recomputes")
      .add(fmt::format("{} more a step to fit the limit", format_si(extra_flops, "FLOP")))
      .add("{} of the model's", result.model_flops,
           [&](double flops) { return format_percent(extra_flops / flops); })
      .add(fmt::format("and would reserve {} without", format_bytes(unlimited_bytes)))
      .text();
}

std::string memory(const MemoryUse& use, std::string_view label, bool by_layer) {
  Line totals(label);
  totals.add("peak {}", use.peak_bytes, format_bytes).add("reserved {}", use.reserved_bytes, format_bytes);
  totals.add("process peak {}", use.process_peak_bytes, format_bytes);
  Line untracked("Untracked");
  if (const std::optional<int64_t> bytes = use.untracked_bytes()) {
    untracked.add(format_bytes(*bytes))
        .add("of which {} beyond the idle process", use.idle_bytes,
             [&](int64_t idle) { return format_bytes(std::max<int64_t>(*bytes - idle, 0)); });
  }
  if (!use.ledger) return totals.text() + untracked.text();

  constexpr size_t kRows = kCategoryCount / 2;
  Table rows(kRows);
  for (size_t category = 0; category < kCategoryCount; ++category) {
    const int64_t bytes = use.ledger->at_peak.at(category);
    std::vector<std::string>& row = rows[category % kRows];
    row.insert(
        row.end(),
        {fmt::format("{}{}", row.empty() ? "" : "  ", static_cast<Category>(category)), format_bytes(bytes),
         format_percent(static_cast<double>(bytes) / static_cast<double>(use.ledger->peak_bytes))});
  }
  return '\n' + totals.text() + format_table(rows, "<>><>>") + (by_layer ? largest_layers(*use.ledger) : "") +
         untracked.text();
}

std::string top_kernels(const Result& result) {
  constexpr size_t kShown = 8;
  std::vector<KernelUse> merged;
  double seconds = 0;
  for (const KernelUse& kernel : result.kernels) {
    auto same = std::ranges::find_if(merged, [&](const KernelUse& other) {
      return other.op == kernel.op && other.variant == kernel.variant;
    });
    if (same == merged.end()) same = merged.insert(same, {kernel.op, kernel.variant});
    same->calls += kernel.calls;
    same->seconds += kernel.seconds;
    same->flops += kernel.flops;
    same->bytes += kernel.bytes;
    seconds += kernel.seconds;
  }
  std::erase_if(merged, [](const KernelUse& kernel) { return kernel.seconds <= 0; });
  if (merged.empty()) return "";
  std::ranges::stable_sort(merged, std::greater{}, &KernelUse::seconds);
  merged.resize(std::min(merged.size(), kShown));

  Table rows{{"op", "variant", "calls", "time", "share", "FLOP/s", "bytes/s", "roofline"}};
  for (const KernelUse& kernel : merged) {
    const std::optional<double> roofline = roofline_share(kernel, result.machine.ceilings);
    rows.push_back(
        {kernel.op, kernel.variant, fmt::format("{:.0f}", kernel.calls), format_seconds(kernel.seconds),
         format_percent(kernel.seconds / seconds), format_si(kernel.flops / kernel.seconds, ""),
         format_si(kernel.bytes / kernel.seconds, ""), roofline ? format_percent(*roofline) : "-"});
  }
  return "\nTop kernels  a step; above 100% of the roofline, the data came from cache\n" +
         format_table(rows, "<<>>>>>>");
}

std::string clocks(const Training& training) {
  Line time(training.reached_target ? "To target" : "Time");
  time.add(format_seconds(training.dawnbench_seconds()) + " in steps (DAWNBench)")
      .add(format_seconds(training.mlperf_seconds()) + " with evaluation (MLPerf)");
  time.add("cost {}", training.cost(), format_number).add("energy {}", training.joules, in("J"));
  Line runs("Runs");
  if (const std::optional<Spread> spread = training.spread()) {
    if (training.target) runs.add(fmt::format("{} of {} reached it", spread->count, training.runs.size()));
    runs.add(fmt::format("median {} in steps ({} to {})", format_seconds(spread->median),
                         format_seconds(spread->least), format_seconds(spread->most)));
    runs.add("deviation {}", spread->deviation, format_seconds);
  } else if (!training.runs.empty()) {
    runs.add(fmt::format("none of {} reached the target", training.runs.size()));
  }
  return time.text() + runs.text();
}

std::string inference(const std::optional<InferenceFigures>& figures) {
  if (!figures) return "";
  return (figures->quality.empty() ? "" : Line("Test").add(format_quality(figures->quality)).text()) +
         Line("Latency")
             .add(fmt::format("median {}, p99 {} of {} requests at batch 1",
                              format_seconds(figures->median_seconds), format_seconds(figures->p99_seconds),
                              figures->requests))
             .text() +
         Line("Throughput")
             .add(fmt::format("{} {}/s", format_number(figures->items_per_second), figures->item))
             .add("cost {} a million", figures->cost_per_item,
                  [](double cost) { return format_number(cost * 1e6); })
             .text();
}

std::string quality(const std::optional<Training>& training) {
  if (!training) return "";
  Line test("Test");
  if (!training->test.empty()) test.add(format_quality(training->test));
  if (training->best_epoch == 0) return test.text();
  return Line(training->metric.empty() ? "Last epoch" : "Best epoch")
             .add(fmt::format("{} of {}", training->best_epoch, training->epochs.size()))
             .text() +
         Line("Validation").add(format_quality(training->epochs.at(training->best_epoch - 1).valid)).text() +
         test.text() + clocks(*training);
}

}  // namespace

std::string format_quality(const std::map<std::string, double>& quality) {
  std::vector<std::string> figures;
  figures.reserve(quality.size());
  for (const auto& [name, value] : quality) figures.push_back(fmt::format("{} {:.2f}", name, value));
  return fmt::format("{}", fmt::join(figures, ", "));
}

std::string format_ceilings(const Ceilings& ceilings) {
  const auto show = [](std::optional<double> rate, std::string_view unit) {
    return rate ? format_si(*rate, unit) : fmt::format("unknown {}", unit);
  };
  return fmt::format("{} (a large product: {}), {}", show(ceilings.flops(), "FLOP/s"),
                     show(ceilings.matmul_flops, "FLOP/s"), show(ceilings.copy_bytes, "B/s"));
}

std::string format_screen(const Result& result) {
  const bool is_plan = result.task == "plan";
  std::string remarks;
  for (const std::string& note : result.notes) remarks += Line("Note").add(note).text();
  for (const std::string& warning : result.warnings) remarks += Line("Warning").add(warning).text();
  return heading(result) + quality(result.training) + inference(result.inference) + speed(result) +
         effort(result) + communication(result) + memory(result.memory, "Memory", is_plan) +
         recomputation(result) +
         (result.inference_memory ? memory(*result.inference_memory, "Inference", true) : "") +
         top_kernels(result) + (remarks.empty() ? "" : '\n' + remarks);
}

}  // namespace tally
