#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/infer.h"
#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/session.h"

namespace tally {
namespace {

Result plan(Device& device, const Configuration& configuration) {
  const Session session(device, configuration);
  Result result = forecast(session);
  result.inference_memory = inference_memory(session);
  return result;
}

class PlanCommand final : public CommandState {
 public:
  Command command() override {
    return {"plan",
            "Shows the exact memory of training and of inference, without allocating it",
            options_.for_planning_and({"--debug-plan", "--deterministic"}) + options_.for_ranks() +
                json_.option(),
            [this] { return run_and_report("plan", options_.configuration(), json_, plan); },
            {"bench_train plan --model resnet50 --batch-size 256 --memory-limit 8GiB",
             "bench_train plan --model seq2seq --batch-size max"}};
  }

 private:
  ConfigurationOptions options_;
  JsonTarget json_;
};

const RegisterCommand<PlanCommand> kPlanCommand;

}  // namespace
}  // namespace tally
