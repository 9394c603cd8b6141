#include "tests/benchmarks/scripted_model.h"

#include <cmath>
#include <fstream>

#include "engine/ops/ops.h"
#include "engine/runtime/variables.h"
#include "models/workload.h"

namespace tally::test {
namespace {

const TensorType kOneValue{DType::f32, {1, 1}};

class ScriptedWorkload : public Workload {
 public:
  explicit ScriptedWorkload(Runtime& runtime)
      : device_(runtime.device()),
        weight_(store_.add_weight("weight", kOneValue.shape, uniform(1))),
        script_(std::exchange(script, {})) {
    Graph graph = runtime.new_graph();
    graph.output("loss", record_loss(graph, {}));
    program_ = runtime.compile(graph);
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override { return {program_.get()}; }
  int64_t steps_per_epoch() const override { return 4; }
  Batch next_batch() override {
    const double loss = ++steps_ == script_.diverges_at ? std::nan("") : steps_;
    return {{{"x", HostTensor(kOneValue, std::span(&loss, 1))}}, 1};
  }
  Step train(const Batch& batch) override { return {program_->run(batch.tensors), program_->flops()}; }
  Tensor record_loss(Graph& graph, const Batch&) override {
    return record(kSum, {graph.input("x", kOneValue)}, ReduceAttributes{0, DType::f32}).output();
  }

  int64_t plan_evaluation() override { return 0; }
  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    if (outputs) std::ofstream(*outputs) << "an output\n";
    if (split == Split::test) return {{"score", read_variable(device_, weight_).values()[0]}};
    const double number = ++validations_;
    write_variable(device_, weight_, HostTensor(kOneValue, std::span(&number, 1)));
    return {{"score", script_.scores.at(validations_ - 1)}};
  }

 private:
  Device& device_;
  ParameterStore store_{0};
  Variable& weight_;
  Script script_;
  std::unique_ptr<Program> program_;
  int steps_ = 0, validations_ = 0;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions&) {
  return std::make_unique<ScriptedWorkload>(runtime);
}

const RegisterModel kScripted({"scripted", "follows a test's script", "steps", 1, 1, "score", Settings(),
                               make});

}  // namespace
}  // namespace tally::test
