#pragma once

#include "engine/runtime/runtime.h"
#include "models/deepspeech2/network.h"
#include "models/workload.h"

namespace tally {

/// Greedy decoding of a set of clips, with the norms' running statistics. Making one plans its Programs.
class Transcriber {
 public:
  /// The clips must outlive it.
  Transcriber(Runtime& runtime, const DeepSpeechNetwork& network, const Clips& clips, int64_t batch_size,
              int64_t buckets);

  /// In the clips' order. The ranks share the batches out, which changes the texts only by rounding.
  std::vector<std::string> transcribe(int loader_threads, Ranks& ranks);
  Inference inference();

 private:
  ClipBuckets::Members members_of(int64_t batch) const { return buckets_.batch(Random(0), batch); }
  std::vector<std::string> texts_of(const ClipBuckets::Members& members, const Batch& audio);

  const Clips& clips_;
  int64_t rows_;
  ClipBuckets buckets_;
  /// By frames.
  std::map<int64_t, std::unique_ptr<Program>> programs_;
};

}  // namespace tally
