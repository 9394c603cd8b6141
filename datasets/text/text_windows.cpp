#include "datasets/text/text_windows.h"

namespace tally {

Batch TextWindows::window(int64_t index, int64_t first_stream, int64_t rows) const {
  Batch batch;
  const auto add = [&](const char* name) {
    return (batch.tensors[name] = HostTensor({DType::i32, {length_, rows}})).elements<Token>();
  };
  const std::span<Token> tokens = add("tokens"), labels = add("labels"), active = add("active");
  const auto start_of = [&](int64_t stream) { return std::ssize(text_) * stream / streams_; };
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = start_of(first_stream + row) + index * length_;
    const int64_t end = std::min(first + length_, start_of(first_stream + row + 1));
    for (int64_t at = first; at < end; ++at) {
      const int64_t place = (at - first) * rows + row;
      tokens[place] = at > 0 ? text_[at - 1] : Vocabulary::kEnd;
      labels[place] = text_[at];
      active[place] = 1;
      ++batch.units;
    }
  }
  (batch.tensors["carries"] = HostTensor({DType::f32, {}})).elements<float>()[0] = index > 0 ? 1 : 0;
  return batch;
}

}  // namespace tally
