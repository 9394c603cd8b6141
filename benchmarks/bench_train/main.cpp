#include "benchmarks/bench_train/commands.h"

namespace tally {
namespace {

std::vector<Option> operator+(std::vector<Option> options, const std::vector<Option>& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

int bench_train(std::vector<std::string> arguments) {
  using Text = const std::string&;
  ConfigurationOptions options;
  const Configuration& configuration = options.configuration();
  JsonTarget json;
  TrainingOptions training;
  std::string filter;
  bool remeasure = false;

  const std::vector<Option> json_option{
      {"--json", "FILE|-", "Writes the whole result; with -, standard output holds nothing else",
       [&](Text text) { json = text; }}};
  const std::vector<Option> training_options{
      {"--epochs", "N", fmt::format("The most epochs; 0 only scores --weights ({})", training.epochs),
       [&](Text text) { training.epochs = static_cast<int>(parse_integer(text, 0, 1'000'000)); }},
      {"--target", "SCORE", "Stops once the model's metric reaches this on the validation split",
       [&](Text text) { training.target = parse_number(text); }},
      {"--out", "DIR", "Gets the best weights, the test outputs and the result",
       [&](Text text) { training.out = text; }},
      {"--overwrite", "", "Replaces an earlier run in that folder",
       [&](Text) { training.overwrite = true; }}};
  const std::vector<Option> filter_option{
      {"--filter", "TEXT", "Only kernels whose OP/VARIANT contains this", [&](Text text) { filter = text; }}};
  const std::vector<Option> remeasure_option{
      {"--remeasure", "", "Measures the ceilings again", [&](Text) { remeasure = true; }}};

  const Command program{"bench_train",
                        "Trains a model for some seconds, and shows where the time and the memory go.",
                        options.for_planning_and({"--steps", "--warmup", "--kernel", "--framework",
                                                  "--weights", "--deterministic", "--debug-plan"}) +
                            json_option,
                        [&] { return benchmark_command(configuration, json); }};
  const std::vector<Command> commands{
      {"list", "Shows the models with their settings, and the ops with their variants",
       options.only({"--device", "--plugin"}), [&] { return list_command(configuration); }},
      {"check",
       "Compares every kernel variant with the float64 reference, in each precision or the given one",
       options.for_planning_and({"--framework", "--weights", "--kernel"}) + filter_option,
       [&] { return check_command(options, filter); }},
      {"doctor", "Shows devices, libraries and ceilings, and what is missing",
       options.only({"--device", "--threads", "--plugin"}) + remeasure_option,
       [&] { return doctor_command(configuration, remeasure); }},
      {"plan", "Shows the exact memory of a configuration without allocating it",
       options.for_planning_and({"--debug-plan"}) + json_option,
       [&] { return plan_command(configuration, json); }},
      {"train", "Trains to a target or for some epochs, then scores the test split",
       options.for_planning_and({"--kernel", "--weights", "--deterministic", "--debug-plan"}) +
           training_options + json_option,
       [&] { return train_command(configuration, training, json); }}};
  return run_command_line(program, commands, std::move(arguments));
}

}  // namespace
}  // namespace tally

int main(int count, char** arguments) { return tally::bench_train({arguments + 1, arguments + count}); }
