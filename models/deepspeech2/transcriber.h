#pragma once

#include "engine/runtime/runtime.h"
#include "models/deepspeech2/network.h"

namespace tally {

/// Greedy decoding of a set of clips, with the norms' running statistics. Making one plans its Programs.
class Transcriber {
 public:
  /// The clips must outlive it.
  Transcriber(Runtime& runtime, const DeepSpeechNetwork& network, const Clips& clips, int64_t batch_size,
              int64_t buckets);

  /// In the clips' order. Batching changes them only by rounding.
  std::vector<std::string> transcribe(int loader_threads);

 private:
  const Clips& clips_;
  int64_t rows_;
  ClipBuckets buckets_;
  /// By frames.
  std::map<int64_t, std::unique_ptr<Program>> programs_;
};

}  // namespace tally
