#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/training/training_options.h"

namespace tally {
namespace {

class Train final : public CommandState {
 public:
  Command command() override {
    using Text = const std::string&;
    const std::vector<Option> folder{
        {"--out", "DIR", "Gets the checkpoint, the best weights, the test outputs, the result and the logs",
         [this](Text text) { training_.out = text; }},
        {"--resume", "", "Goes on from the checkpoint in that folder, if there is one",
         [this](Text) { training_.resume = true; }},
        {"--overwrite", "", "Replaces an earlier run in that folder",
         [this](Text) { training_.overwrite = true; }}};
    return {"train",
            "Trains to a target or for some epochs, then scores the test split",
            options_.for_running() + options_.only({"--framework", "--trace"}) + options_.for_ranks() +
                training_options(training_, epochs_) + folder + json_.option(),
            [this] {
              return run_and_report("train", options_.configuration(), json_,
                                    std::bind_front(&Train::run, this));
            },
            {"bench_train train --model resnet9 --data cifar10 --target 94 --out runs/cifar --resume",
             "bench_train train --model a3c --target 3 --runs 5 --price-per-hour 0.9"}};
  }

 private:
  Result run(Device& device, const Configuration& configuration) {
    training_.epochs = epochs_.value_or(find_model(configuration.model).epochs);
    training_.epochs_are_default = !epochs_;
    return train_runs(device, configuration, training_);
  }

  ConfigurationOptions options_;
  JsonTarget json_;
  TrainingOptions training_;
  std::optional<int> epochs_;
};

const RegisterCommand<Train> kTrain;

}  // namespace
}  // namespace tally
