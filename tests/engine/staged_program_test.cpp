#include "engine/runtime/staged_program.h"

#include <gmock/gmock.h>

#include "engine/ops/ops.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using testing::ElementsAre;

const TensorType kPair{DType::f32, {2}};

HostTensor pair_of(double first, double second) { return {kPair, std::array{first, second}}; }

class Staged : public DeviceTest {};

TEST_P(Staged, KeepsValuesFromOneStageToTheNext) {
  for (const bool debug_plan : {false, true}) {
    Runtime runtime(*device, {.debug_plan = debug_plan});
    Graph graph = runtime.new_graph();
    const Tensor doubled = graph.input("question", kPair) * 2.0;
    graph.output("plus one", doubled + 1.0);
    graph.output("product", doubled * graph.input("answer", kPair));
    const StagedProgram program(runtime, graph, {{"plus one", "answer"}});

    const HostTensor asked = program.stages()[0]->run({{"question", pair_of(1, 2)}}).read("plus one");
    EXPECT_THAT(asked.values(), ElementsAre(3, 5));
    EXPECT_THAT(program.stages()[1]->run({{"answer", asked}}).read("product").values(), ElementsAre(6, 20));
  }
}

TEST_P(Staged, RefusesAnInputThatIsNeededBeforeItComes) {
  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  const Tensor question = graph.input("question", kPair);
  const Tensor total = question + graph.input("answer", kPair);
  graph.output("total", total);
  graph.output("square", total * total);
  EXPECT_TRUE(
      fails_with([&] { StagedProgram(runtime, graph, {{"total", "answer"}}); }, {"'answer'", "before"}));
}

TALLY_ON_EACH_DEVICE(Staged);

}  // namespace
}  // namespace tally::test
