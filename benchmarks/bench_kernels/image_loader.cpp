// Times ImageNet's training loader on one thread, over the folder of images that TALLY_BENCH_IMAGES names.
// benchmarks/baselines/image_loader.py does the same for torchvision.
#include <benchmark/benchmark.h>

#include <cstdlib>

#include "datasets/image/image_batches.h"

namespace tally {
namespace {

void time_loader(benchmark::State& state, const char* folder) {
  constexpr int64_t kBatchSize = 16, kSide = 224;
  try {
    TrainingImageBatches batches(
        read_unlabelled_images(folder).train,
        {.batch_size = kBatchSize, .transform = ImageTransform::random_resized_crop(kSide), .threads = 1});
    batches.next();
    while (state.KeepRunning()) benchmark::DoNotOptimize(batches.next());
    state.SetItemsProcessed(state.iterations() * kBatchSize);
  } catch (const Error& error) {
    state.SkipWithError(error.what());
  }
}

const bool kRegistered = [] {
  constexpr double kSeconds = 2;
  const char* folder = std::getenv("TALLY_BENCH_IMAGES");
  if (folder == nullptr) return false;
  benchmark::RegisterBenchmark("image_loader", time_loader, folder)
      ->MinTime(kSeconds)
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
  return true;
}();

}  // namespace
}  // namespace tally
