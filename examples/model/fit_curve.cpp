// The engine as a library, with no harness: a two-layer network learns sin(3x).
#include <cmath>

#include "engine/nn/adam.h"
#include "engine/nn/layers.h"
#include "engine/runtime/backends.h"
#include "engine/runtime/runtime.h"

int main() try {
  using namespace tally;
  constexpr int64_t kPoints = 256, kSteps = 1000;
  const TensorType column{DType::f32, {kPoints, 1}};
  std::vector<double> xs, ys;
  for (int64_t point = 0; point < kPoints; ++point) {
    xs.push_back(2.0 * static_cast<double>(point) / kPoints - 1);
    ys.push_back(std::sin(3 * xs.back()));
  }
  const HostTensors batch{{"x", {column, xs}}, {"y", {column, ys}}};

  const auto device = open_device("auto");
  ParameterStore store(/*seed=*/1);
  const Dense hidden(store, "hidden", 1, 32);
  const Dense head(store, "head", 32, 1);
  const Adam adam(store, store.weights(), /*learning_rate=*/0.02);

  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  const Tensor error = head(tanh(hidden(graph.input("x", column)))) - graph.input("y", column);
  const Tensor loss = sum(error * error) / kPoints;
  graph.output("loss", loss);
  adam.minimize(loss);

  const auto step = runtime.compile(graph);
  const double first = step->run(batch).scalar("loss");
  for (int64_t done = 2; done < kSteps; ++done) step->run(batch);
  fmt::println("The mean squared error fell from {:.4f} to {:.4f}", first, step->run(batch).scalar("loss"));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
