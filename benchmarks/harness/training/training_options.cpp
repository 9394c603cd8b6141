#include "benchmarks/harness/training/training_options.h"

namespace tally {
namespace {

using Text = const std::string&;

double parse_amount(Text text) {
  const double value = parse_number(text);
  require<UsageError>(value >= 0, "expected a number of at least 0, not '{}'", text);
  return value;
}

}  // namespace

std::vector<Option> entry_options(std::optional<double>& price_per_hour, std::string& author) {
  return {{"--price-per-hour", "PRICE", "Of all the machines together, for the cost",
           [&](Text text) { price_per_hour = parse_amount(text); }},
          {"--author", "\"NAME <EMAIL>\"", "For DAWNBench's entry", [&](Text text) { author = text; }}};
}

std::vector<Option> training_options(TrainingOptions& training, std::optional<int>& epochs) {
  return std::vector<Option>{
             {"--epochs", "N", "The most epochs; 0 only scores --weights (the model's default)",
              [&](Text text) { epochs = parse_integer(text, 0, 1'000'000); }},
             {"--target", "SCORE", "Stops once the model's metric reaches this on the validation split",
              [&](Text text) { training.target = parse_number(text); }},
             {"--runs", "N", "Repeats with the next seeds, and gives the spread (1)",
              [&](Text text) { training.runs = static_cast<int>(parse_integer(text, 1, 1000)); }},
             {"--checkpoint-every", "SECONDS",
              fmt::format("Of steps, besides each epoch's end ({})", training.checkpoint_seconds),
              [&](Text text) { training.checkpoint_seconds = parse_amount(text); }}} +
         entry_options(training.price_per_hour, training.author);
}

}  // namespace tally
