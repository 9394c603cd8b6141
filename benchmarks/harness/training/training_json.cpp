#include "benchmarks/harness/training/training_json.h"

namespace tally {
namespace {

using Epoch = Training::Epoch;
using Quality = std::map<std::string, double>;

Json runs_json(const Training& training) {
  Json runs;
  for (const Training::Run& run : training.runs) {
    runs.push_back({{"seed", run.seed},
                    {"reached_target", training.target ? Json(run.reached_target) : Json()},
                    {"epochs", run.epochs},
                    {"dawnbench_seconds", run.dawnbench_seconds},
                    {"mlperf_seconds", run.mlperf_seconds},
                    {"best_score", or_null(run.best_score)}});
  }
  return runs;
}

Json spread_json(const std::optional<Spread>& spread) {
  if (!spread) return {};
  return {{"reached", spread->count},
          {"median", spread->median},
          {"min", spread->least},
          {"max", spread->most},
          {"deviation", or_null(spread->deviation)}};
}

}  // namespace

Json training_json(const Training& training) {
  Json epochs = Json::array();
  for (const Epoch& epoch : training.epochs) {
    epochs.push_back({{"loss", epoch.loss},
                      {"seconds", epoch.seconds},
                      {"valid", object_of(epoch.valid)},
                      {"validation_seconds", epoch.validation_seconds},
                      {"checkpoint_seconds", epoch.checkpoint_seconds}});
  }
  return {{"metric", training.metric.empty() ? Json() : Json(training.metric)},
          {"lower_is_better", training.lower_is_better},
          {"target", or_null(training.target)},
          {"reached_target", training.target ? Json(training.reached_target) : Json()},
          {"best_epoch", training.best_epoch > 0 ? Json(training.best_epoch) : Json()},
          {"test", training.test.empty() ? Json() : object_of(training.test)},
          {"clocks", {{"dawnbench", training.dawnbench_seconds()}, {"mlperf", training.mlperf_seconds()}}},
          {"phases",
           {{"setup", training.setup_seconds},
            {"tuning", training.tuning_seconds},
            {"training", training.dawnbench_seconds()},
            {"validation", training.total(&Epoch::validation_seconds)},
            {"checkpoints", training.total(&Epoch::checkpoint_seconds)},
            {"test", training.test_seconds}}},
          {"price_per_hour", or_null(training.price_per_hour)},
          {"cost", or_null(training.cost())},
          {"joules", or_null(training.joules)},
          {"runs", runs_json(training)},
          {"spread", spread_json(training.spread())},
          {"epochs", epochs}};
}

Training read_training(const Json& json) {
  Training training{.best_epoch = static_cast<int>(number_at(json, "/best_epoch").value_or(0)),
                    .target = number_at(json, "/target"),
                    .test = json.at("test").is_null() ? Quality() : json["test"].get<Quality>(),
                    .setup_seconds = json.at("phases").at("setup"),
                    .tuning_seconds = json.at("phases").at("tuning"),
                    .test_seconds = json.at("phases").at("test"),
                    .joules = number_at(json, "/joules")};
  for (const Json& epoch : json.at("epochs")) {
    training.epochs.push_back({epoch.at("loss"), epoch.at("seconds"), epoch.at("valid"),
                               epoch.at("validation_seconds"), epoch.at("checkpoint_seconds")});
  }
  require(training.best_epoch >= 0 && training.best_epoch <= std::ssize(training.epochs),
          "its best epoch is not one of its epochs");
  return training;
}

}  // namespace tally
