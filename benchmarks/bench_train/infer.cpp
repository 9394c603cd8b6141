#include "benchmarks/harness/infer.h"
#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/training/training_options.h"

namespace tally {
namespace {

class Infer final : public CommandState {
 public:
  Command command() override {
    using Text = const std::string&;
    const std::vector<Option> folder{
        {"--out", "DIR", "Gets the outputs for the test split, the result and DAWNBench's entry",
         [this](Text text) { inference_.out = text; }},
        {"--overwrite", "", "Replaces those of an earlier run",
         [this](Text) { inference_.overwrite = true; }}};
    return {"infer",
            "Gives the quality, latency, throughput and memory of inference",
            options_.for_running() + options_.only({"--steps", "--warmup", "--trace", "--framework"}) +
                entry_options(inference_.price_per_hour, inference_.author) + folder + json_.option(),
            [this] {
              return run_and_report("infer", options_.configuration(), json_,
                                    std::bind_front(&Infer::run, this));
            },
            {"bench_train infer --model resnet9 --data cifar10 --weights runs/cifar/weights.safetensors "
             "--out answers",
             "bench_train infer --model transformer --framework pytorch"}};
  }

 private:
  Result run(Device& device, const Configuration& configuration) const {
    require<UsageError>(configuration.ranks->size == 1, "infer runs on one rank");
    return infer(device, configuration, inference_);
  }

  ConfigurationOptions options_;
  JsonTarget json_;
  InferenceOptions inference_;
};

const RegisterCommand<Infer> kInfer;

}  // namespace
}  // namespace tally
