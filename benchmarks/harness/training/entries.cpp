#include "benchmarks/harness/training/entries.h"

#include <fmt/chrono.h>

#include "benchmarks/harness/json.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/training/run_folder.h"
#include "benchmarks/harness/version.h"

namespace tally {
namespace {

using Clock = std::chrono::system_clock;

NamedTexts columns_of(const Model& model, const Quality& quality) {
  if (!model.dawnbench_columns.empty()) return model.dawnbench_columns;
  const std::string& metric = model.target_metric.empty() ? quality.begin()->first : model.target_metric;
  return {{metric, metric}};
}

/// Qualities are in percent, and DAWNBench takes F1 alone as a fraction.
double as_entered(const std::string& column, double quality) {
  return column == "f1Score" ? quality / 100 : quality;
}

Json dawnbench_entry(const Result& result, const std::string& author) {
  const ResolvedConfiguration& config = result.config;
  const size_t open = std::min(author.rfind('<'), author.size());
  const std::string name = author.substr(0, open);
  const std::string email = author.substr(std::min(open + 1, author.size()));
  const std::string threads =
      config.device == "cpu" ? fmt::format(", {} threads", config.threads.value_or(1)) : "";
  return {{"version", "v1.0"},
          {"author", name.substr(0, name.find_last_not_of(' ') + 1)},
          {"authorEmail", email.substr(0, email.find('>'))},
          {"framework", config.framework == "tally" ? fmt::format("Tally {}", kVersion) : "PyTorch"},
          {"model", config.model},
          {"hardware", fmt::format("{} x {}{}", config.replication.ranks, result.machine.hardware, threads)},
          {"timestamp", fmt::format("{:%F}", Clock::now())},
          {"misc",
           {{"data", config.data},
            {"precision", config.precision},
            {"batchSize", or_null(config.batch_size)},
            {"seed", config.seed},
            {"settings", object_of(config.settings)}}}};
}

std::string dawnbench_table(const Training& training, const Model& model) {
  const NamedTexts columns = columns_of(model, training.test);
  std::string text = "epoch\thours";
  for (const auto& [metric, column] : columns) text += '\t' + column;
  double seconds = 0;
  int number = 0;
  for (const Training::Epoch& epoch : training.epochs) {
    text += fmt::format("\n{}\t{}", ++number, (seconds += epoch.seconds) / 3600);
    for (const auto& [metric, column] : columns)
      text += fmt::format("\t{}", as_entered(column, epoch.valid.at(metric)));
  }
  return text + '\n';
}

/// The times are the run's phases laid end to end, so the pause before a resume does not count.
std::string mlperf_log(const Result& result, const Model& model) {
  const Training& training = *result.training;
  const ResolvedConfiguration& config = result.config;
  double time = std::chrono::duration<double>(Clock::now().time_since_epoch()).count() -
                training.test_seconds - training.mlperf_seconds() - training.tuning_seconds;
  std::string text;
  const auto log = [&](const std::string& key, const Json& value = {},
                       const Json& metadata = Json::object()) {
    const char* type = key.ends_with("_start")  ? "INTERVAL_START"
                       : key.ends_with("_stop") ? "INTERVAL_END"
                                                : "POINT_IN_TIME";
    const Json line{{"namespace", ""},    {"time_ms", std::llround(time * 1e3)},
                    {"event_type", type}, {"key", key},
                    {"value", value},     {"metadata", metadata}};
    text += ":::MLLOG " + to_text(line, -1) + '\n';
  };

  log("submission_benchmark", config.model);
  log("submission_division", "open");
  log("submission_platform", result.machine.hardware);
  log("seed", config.seed);
  log("global_batch_size", *config.batch_size * config.replication.ranks * config.replication.accumulation);
  log("gradient_accumulation_steps", config.replication.accumulation);
  log("init_start");
  time += training.tuning_seconds;
  log("init_stop");
  log("run_start");
  time += training.setup_seconds;
  const std::string metric = columns_of(model, training.test)[0].first;
  int number = 0;
  for (const Training::Epoch& epoch : training.epochs) {
    const Json of_epoch{{"epoch_num", ++number}};
    log("epoch_start", {}, of_epoch);
    time += epoch.seconds;
    log("epoch_stop", {}, of_epoch);
    time += epoch.checkpoint_seconds;
    log("eval_start", {}, of_epoch);
    time += epoch.validation_seconds;
    log("eval_stop", {}, of_epoch);
    log("eval_accuracy", epoch.valid.at(metric), {{"epoch_num", number}, {"metric", metric}});
  }
  log("run_stop", {}, {{"status", training.reached_target ? "success" : "aborted"}});
  return text;
}

}  // namespace

void write_training_entries(const std::filesystem::path& folder, const Result& result, const Model& model,
                            const std::string& author) {
  Json entry = dawnbench_entry(result, author);
  if (result.training->price_per_hour) entry["costPerHour"] = *result.training->price_per_hour;
  write_text(folder / kDawnbenchEntry, to_text(entry));
  write_text(folder / kDawnbenchTable, dawnbench_table(*result.training, model));
  write_text(folder / kMlperfLog, mlperf_log(result, model));
}

void write_inference_entry(const std::filesystem::path& folder, const Result& result, const Model& model,
                           const std::string& author) {
  const InferenceFigures& figures = *result.inference;
  Json entry = dawnbench_entry(result, author);
  entry["latency"] = figures.mean_seconds * 1e3;
  // DAWNBench prices a request at batch 1.
  if (figures.cost_per_item)
    entry["cost"] = *figures.cost_per_item * figures.items_per_second * figures.mean_seconds;
  for (const auto& [metric, column] : columns_of(model, figures.quality))
    entry[column] = as_entered(column, figures.quality.at(metric));
  write_text(folder / kDawnbenchEntry, to_text(entry));
}

}  // namespace tally
