#include "tests/support/small_models.h"

#include <cmath>

#include "benchmarks/harness/options.h"
#include "benchmarks/harness/session.h"
#include "engine/nn/safetensors.h"
#include "engine/runtime/backends.h"

namespace tally::test {

Words SmallModel::words(int64_t times) const {
  return {"--model",  name,  "--set",          settings, "--batch-size", std::to_string(batch_size * times),
          "--device", "cpu", "--deterministic"};
}

const std::vector<SmallModel>& small_models() {
  static const std::vector<SmallModel> kAll{
      {"resnet50", "width=4,image_size=32,blocks1=1,blocks2=1,blocks3=1,blocks4=1,classes=5,images=48", 4,
       true},
      {"inception3", "width=4,image_size=107,classes=5,images=32,learning_rate=1e-4", 4, true},
      {"seq2seq",
       "hidden=16,length=6,mixed_lengths=1,pairs=48,source_vocabulary=50,target_vocabulary=40,beam=2,max_"
       "length=6,learning_rate=1e-3",
       4},
      {"transformer",
       "width=16,layers=1,heads=2,feed_forward=24,vocabulary=41,length=6,pairs=48,max_length=6,beam=2,warmup_"
       "steps=4",
       24},
      {"faster_rcnn",
       "backbone=resnet18,width=4,short_side=160,long_side=160,anchor_side=12,regions=8,region_bins=4,"
       "proposals=40,test_proposals=20,classes=2,images=8",
       1},
      {"deepspeech2", "channels=3,hidden=16,layers=1,seconds=0.35,clips=16,mixed_lengths=1,buckets=2", 2,
       true},
      {"aoa_reader",
       "embedding=8,hidden=8,vocabulary=30,length=12,query_length=4,questions=32,mixed_lengths=1,buckets=2",
       4},
      {"squad_reader",
       "embedding=8,hidden=8,layers=2,vocabulary=30,length=12,query_length=4,questions=32,mixed_lengths=1,"
       "buckets=2",
       4},
      {"wgan", "width=4,image_size=8,critic_updates=2,epoch_steps=4,held_out=8", 4, true},
      {"a3c", "rollout=2,epoch_steps=64,episodes=2", 2},
      {"vgg16", "width=4,image_size=32,classes=5,images=48,learning_rate=0.1,warmup_epochs=0", 4},
      {"rnn_lm", "hidden=16,length=6,vocabulary=41,tokens=380,learning_rate=1e-2", 2},
      {"resnet9", "width=4,image_size=16,images=48", 4, true},
      {"resnet56", "width=4,blocks=1,image_size=16,images=48,stochastic_depth=0.5", 4, true}};
  return kAll;
}

const SmallModel& small_model(const std::string& name) {
  return *std::ranges::find(small_models(), name, &SmallModel::name);
}

Words small_model_names() {
  Words names(small_models().size());
  std::ranges::transform(small_models(), names.begin(), &SmallModel::name);
  return names;
}

Outcome succeed(const Words& words, const Words& environment) {
  Outcome outcome = run("bench_train", words, environment);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

HostTensors starting_weights(const SmallModel& model) {
  const auto device = open_device("cpu");
  const Session session(
      *device,
      {.model = model.name, .settings = split_at_commas(model.settings), .batch_size = model.batch_size});
  session.load_weights();
  return session.workload().parameters().read_weights(*device);
}

double share_of_change(const std::filesystem::path& actual, const std::filesystem::path& expected,
                       const HostTensors& start) {
  const HostTensors found = read_safetensors(actual), wanted = read_safetensors(expected);
  const std::filesystem::path checkpoint = expected.parent_path() / "checkpoint.safetensors";
  const HostTensors state =
      std::filesystem::exists(checkpoint) ? read_safetensors(checkpoint) : HostTensors();
  double error = 0;
  double change = 0;
  for (const auto& [name, first] : start) {
    if (name.contains(".running_")) continue;
    const std::vector<double> a = found.at(name).values(), b = wanted.at(name).values(),
                              before = first.values();
    // Adam's last moment is the mean square.
    const HostTensor* squares = nullptr;
    for (const auto& [key, moment] : state) {
      if (key.starts_with("state/" + name + ":") && key.contains("adam_")) squares = &moment;
    }
    for (size_t at = 0; at < a.size(); ++at) {
      // Adam makes full steps of a gradient that is only rounding, such as that of a key's bias.
      if (squares != nullptr && squares->elements<float>()[at] < 1e-14) continue;
      error += std::pow(a[at] - b[at], 2);
      change += std::pow(b[at] - before[at], 2);
    }
  }
  return std::sqrt(error / change);
}

}  // namespace tally::test
