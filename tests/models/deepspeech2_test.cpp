#include "benchmarks/harness/session.h"
#include "datasets/audio/synthetic_speech.h"
#include "models/deepspeech2/transcriber.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

class DeepSpeech2 : public testing::Test {
 protected:
  std::unique_ptr<Device> device = device_or_skip("Cpu");
};
class PaddedSpeech : public DeviceTest {};

TEST_F(DeepSpeech2, HasTheStatedSize) {
  const Session session(*device, {.model = "deepspeech2"});
  EXPECT_EQ(session.workload().parameters().parameter_count(), 58'459'584);
  const Batch batch = session.workload().next_batch();
  EXPECT_EQ(batch.units, 16);
  EXPECT_EQ(shape_of(batch).frames, 400);
  EXPECT_EQ(shape_of(batch).characters, 50);
}

TEST_P(PaddedSpeech, GivesTheSameLossAndGradients) {
  const Clips clips = make_synthetic_speech({3, 41, true, 2}).train;
  const ClipBuckets::Members members = ClipBuckets(clips, 3, 1).batch(Random(0), 0);
  for (const Cell cell : {Cell::relu, Cell::gru, Cell::lstm}) {
    ParameterStore store(1);
    const DeepSpeechNetwork network(store, {cell, 2, 2, 10, true});
    Runtime runtime(*device, {.debug_plan = true, .tuning = {.deterministic = true}});
    const auto results = [&](int64_t extra) {
      const ClipBucket shape{members.shape.frames + 5 * extra, members.shape.characters + extra};
      Graph graph = runtime.new_graph();
      const Tensor loss = network.loss(graph, shape, 3 + extra, NormMode::batch_only);
      graph.output("loss", loss);
      Tensors weights;
      for (Variable* weight : store.weights()) weights.push_back(graph.read(*weight));
      for (const Tensor& gradient : grad(loss, weights))
        graph.output(std::to_string(graph.outputs().size()), gradient);
      return run_once(runtime, graph, make_labelled_batch({shape, members.clips}, 3 + extra).tensors);
    };
    EXPECT_TRUE(are_close(results(3), results(0), 1e-4));
  }
}

TEST_F(DeepSpeech2, LearnsToTranscribeUnseenClips) {
  const Session session(*device,
                        {.model = "deepspeech2",
                         .settings = {"channels=4", "hidden=48", "layers=1", "seconds=0.4", "mixed_lengths=1",
                                      "buckets=2", "optimizer=adam", "learning_rate=1e-2"},
                         .batch_size = 8});
  Workload& workload = session.workload();
  EXPECT_GT(workload.evaluate(Split::test, {}).at("cer"), 80);
  for (int step = 0; step < 150; ++step) workload.train(workload.next_batch()).loss();
  EXPECT_LT(workload.evaluate(Split::test, {}).at("cer"), 20);
}

TEST_F(DeepSpeech2, MemoryGrowsLinearlyWithLength) {
  const auto bytes_at = [&](const char* seconds) {
    const Session session(*device, {.model = "deepspeech2", .settings = {seconds, "clips=4"}});
    return static_cast<double>(session.workload().training_programs()[0]->plan().arena_bytes);
  };
  EXPECT_LT(bytes_at("seconds=40"), 2.05 * bytes_at("seconds=20"));
}

TALLY_ON_EACH_DEVICE(PaddedSpeech);

}  // namespace
}  // namespace tally::test
