#pragma once

#include <algorithm>

#include "engine/ops/pooling.h"

namespace tally {

enum class Gathering : uint8_t { largest, sum, named_taps };

/// One axis of a pooling op, seen from its result: every kernel gathers, so none needs atomics.
struct PoolingAxis {
  int size, stride, padding;
  /// The lengths of what the op reads and of what it writes.
  int source, result;
  bool unpools;

  struct Range {
    int begin, end;
  };

  /// The source positions that reach a result's.
  constexpr Range sources(int at) const {
    if (!unpools)
      return {std::max(at * stride - padding, 0), std::min(at * stride - padding + size, int{source})};
    const int padded = at + padding;
    return {padded < size ? 0 : (padded - size) / stride + 1, std::min(padded / stride + 1, int{source})};
  }

  /// Where in the window the two meet.
  constexpr int tap(int from, int at) const {
    return padding + (unpools ? at - from * stride : from - at * stride);
  }
};

struct PoolingGeometry {
  PoolingAxis down, across;
  int64_t batch, channels;
  float scale;

  explicit PoolingGeometry(const Node& node)
      : down(axis(node, 1, &Extent::height)),
        across(axis(node, 2, &Extent::width)),
        batch(node.inputs[0].dim(0)),
        channels(node.inputs[0].dim(3)),
        scale(static_cast<float>(node.as<PoolingAttributes>().scale)) {}

  /// Whether positions within a row or a column fit the 32 bits that kernels count them in.
  static bool fits(const Node& node) {
    const auto& [window, input, scale] = node.as<PoolingAttributes>();
    const int64_t longest =
        std::max(input.height + 2 * window.size.height, input.width + 2 * window.size.width);
    return longest * node.inputs[0].dim(3) <= INT32_MAX / 2;
  }

  /// One pixel of the result, with the source pixels that reach it.
  struct Pixel {
    int row, column;
    PoolingAxis::Range rows, columns;
    /// Of its image's first row in the source.
    int64_t source_row;
  };

  constexpr Pixel pixel(int64_t image, int row, int column) const {
    return {row, column, down.sources(row), across.sources(column), image * down.source};
  }

  constexpr int tap(const Pixel& pixel, int row, int column) const {
    return down.tap(row, pixel.row) * across.size + across.tap(column, pixel.column);
  }

  /// Of a source pixel's first channel.
  constexpr int64_t offset(const Pixel& pixel, int row, int column) const {
    return ((pixel.source_row + row) * across.source + column) * channels;
  }

 private:
  static PoolingAxis axis(const Node& node, int index, int64_t Extent::* length) {
    const Window& window = node.as<PoolingAttributes>().window;
    return {static_cast<int>(window.size.*length),        static_cast<int>(window.stride.*length),
            static_cast<int>(window.padding.*length),     static_cast<int>(node.inputs[0].dim(index)),
            static_cast<int>(node.types[0].shape[index]), node.is(kUnpool)};
  }
};

}  // namespace tally
