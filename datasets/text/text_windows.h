#pragma once

#include "datasets/batch.h"
#include "datasets/text/vocabulary.h"

namespace tally {

/// Cuts a text into even streams, and these into windows that follow each other, as truncated
/// backpropagation needs. Each token is a label exactly once. The text must outlive this.
class TextWindows {
 public:
  TextWindows(std::span<const Token> text, int64_t streams, int64_t length)
      : text_(text), streams_(streams), length_(length) {}

  int64_t count() const { return ceil_div(ceil_div(std::ssize(text_), streams_), length_); }

  /// A window of `rows` streams from `first_stream` on. "labels", the "tokens" before them and "active" (0
  /// past a stream's end) are i32[length, rows]. "carries" is 0 where the streams begin, and otherwise 1.
  Batch window(int64_t index, int64_t first_stream, int64_t rows) const;
  Batch window(int64_t index) const { return window(index, 0, streams_); }

 private:
  std::span<const Token> text_;
  int64_t streams_, length_;
};

}  // namespace tally
