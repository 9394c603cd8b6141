#include "kernels/cpu/convolution/direct.h"

#include "kernels/cpu/matmul/packing.h"

namespace tally::cpu {
namespace {

using Slice = Tiling::Slice;
using Sums = ProductForm::Sums;

/// The right side of an input's gradient: the phase's taps, one below the other.
class ReversedTaps final : public Factor {
 public:
  ReversedTaps(const Correlation& shape, void* filter, const Microkernel& kernel)
      : shape_(shape), filter_(filter), kernel_(kernel) {}

  Words words(const Slice& slice, Span lines, Word* buffer) const override {
    const int64_t words = kernel_.words_of(slice.depth.count);
    for (int64_t done = 0; done < slice.depth.count;) {
      const auto [corner, rows] = piece({slice.depth.start + done, slice.depth.count - done}, lines);
      const int64_t first_word = done / kernel_.group;
      PackJob job = right_hand_job(corner, false, rows, lines.count, kernel_.group, kernel_.width,
                                   buffer + first_word * kernel_.width);
      done += rows;
      job.rows = done < slice.depth.count ? rows / kernel_.group : words - first_word;
      job.panel_stride = words * kernel_.width;
      pack(job);
    }
    return {buffer, words * kernel_.width};
  }

  Upcoming source(const Slice& slice, Span lines) const override {
    const auto [corner, rows] = piece(slice.depth, lines);
    const int64_t element = size_of(corner.dtype);
    return {static_cast<const std::byte*>(corner.data), rows, lines.count * element, corner.stride * element};
  }

 private:
  /// The corner and the length of the start of `depth` that lies within one tap.
  std::pair<MatrixView, int64_t> piece(Span depth, Span lines) const {
    const int64_t tap = depth.start / shape_.source_channels;
    const int64_t channel = depth.start % shape_.source_channels;
    return {
        shape_.tap_of(filter_, tap / shape_.across.taps, tap % shape_.across.taps).at(channel, lines.start),
        std::min(depth.count, shape_.source_channels - channel)};
  }

  const Correlation& shape_;
  void* filter_;
  Microkernel kernel_;
};

/// Calls `visit(index, pixels, step)` for stretches of positions whose result pixels are evenly spaced.
template <class Visit>
void for_each_stretch(const Correlation& shape, Span positions, const Visit& visit) {
  if (shape.fills_result()) return visit(0, positions, 1);
  for (int64_t done = 0; done < positions.count;) {
    const Correlation::Position at = shape.position(positions.start + done);
    const int64_t count = std::min(positions.count - done, shape.across.positions - at.across);
    visit(done, Span{shape.result_pixel(at), count}, shape.across.result.step);
    done += count;
  }
}

class PixelSink final : public Sink {
 public:
  PixelSink(const Correlation& shape, const Outlet& outlet, Sums sums)
      : Sink({}), shape_(shape), outlet_(outlet) {
    if (sums == Sums::apart) return;
    // The microkernel adds the addend and writes the result itself.
    result = outlet_.result;
    addend = std::exchange(outlet_.addend, {});
    has_work_ = outlet.bias != nullptr || outlet.gate.data != nullptr || outlet.relu;
  }

  void expect(Span rows, Span columns) const override {
    if (result.data != nullptr && outlet_.gate.data == nullptr) return;
    for_each_stretch(shape_, rows,
                     [&](int64_t, Span pixels, int64_t step) { outlet_.expect(pixels, step, columns); });
  }
  void finish(Span rows, Span columns, const MatrixView& sums) const override {
    if (!has_work_) return;
    for_each_stretch(shape_, rows, [&](int64_t index, Span pixels, int64_t step) {
      outlet_.finish(sums.at(index, 0), pixels, step, columns);
    });
  }

 private:
  const Correlation& shape_;
  Outlet outlet_;
  bool has_work_ = true;
};

Tiling tile(const Correlation& shape, const Epilogue& epilogue, int threads) {
  // A word cannot pair the channels of two taps that lie apart in the filter.
  const bool can_pair = shape.is_forward || shape.source_channels % 2 == 0;
  const Microkernel kernel = can_pair ? best_microkernel(shape.dtype) : microkernel(1);
  const bool only_adds = !epilogue.bias && !epilogue.gate && !epilogue.relu;
  Sums sums = Sums::apart;
  if (shape.fills_result() && shape.depth() > 0) {
    sums = shape.dtype == DType::f32 ? Sums::in_result : (only_adds ? Sums::apart_until_last : Sums::apart);
  }
  return {{.rows = shape.positions(),
           .columns = shape.result_channels,
           .depths = {shape.depth()},
           .left = shape.source_is_patches() ? MatrixFactor::left_form(shape.dtype, false, kernel)
                                             : ProductForm::Left::strips,
           .sums = sums},
          kernel,
          threads};
}

}  // namespace

DirectCorrelation::DirectCorrelation(const Correlation& shape, const Epilogue& epilogue, int threads)
    : shape_(shape), epilogue_(epilogue), tiling_(tile(shape, epilogue, threads)) {}

double DirectCorrelation::flops() const {
  return 2.0 * static_cast<double>(shape_.positions() * shape_.result_channels) *
         static_cast<double>(shape_.depth());
}

void DirectCorrelation::run(const Operands& operands, const Team& team) const {
  const PixelSink sink(shape_, Outlet(epilogue_, operands, shape_.dtype, shape_.result_channels),
                       tiling_.form.sums);
  if (shape_.depth() == 0) {
    return team.share(shape_.positions(), [&](int64_t begin, int64_t end) {
      sink.finish({begin, end - begin}, {0, shape_.result_channels}, {});
    });
  }
  const Microkernel& kernel = tiling_.kernel;
  const auto multiply = [&](const Factor& filter) {
    Product{tiling_, Patches(Side::left, shape_, operands.inputs[0], kernel), filter, sink,
            static_cast<Word*>(operands.workspace)}
        .run(team);
  };
  shape_.is_forward
      ? multiply(MatrixFactor(Side::right, shape_.tap_of(operands.inputs[1], 0, 0), true, kernel))
      : multiply(ReversedTaps(shape_, operands.inputs[1], kernel));
}

MatrixFactor Patches::as_matrix() const {
  return {side_, MatrixView{source_, shape_.dtype, shape_.source_channels}.at(first_position_, 0), false,
          kernel_};
}

Factor::Words Patches::words(const Slice& slice, Span lines, Word* buffer) const {
  if (shape_.source_is_patches()) return as_matrix().words(slice, lines, buffer);
  const int64_t group = kernel_.group;
  const DType storage = kernel_.panels().storage;
  const int64_t words = kernel_.words_of(slice.depth.count);
  if (side_ == Side::left) {
    gather_patches(shape_, source_, lines, slice.depth, {buffer, storage, kPackedRowStride * group},
                   words * group);
    return {buffer, kPackedRowStride};
  }
  alignas(kCacheLine) std::array<Word, kDepthMultiple * kMostGroupColumns> staged;  // NOLINT(*-member-init)
  const MatrixView rows{staged.data(), storage, round_up(lines.count, kDepthMultiple)};
  for (int64_t word = 0; word < words; word += kDepthMultiple) {
    const int64_t count = std::min(kDepthMultiple * group, slice.depth.count - word * group);
    gather_patches(shape_, source_, {first_position_ + slice.depth.start + word * group, count}, lines, rows,
                   rows.stride);
    PackJob job =
        right_hand_job(rows, false, count, lines.count, group, kernel_.width, buffer + word * kernel_.width);
    job.panel_stride = words * kernel_.width;
    pack(job);
  }
  return {buffer, words * kernel_.width};
}

/// Neighbouring patches overlap, so this is only the end of each, and as if they all lay in one row.
Upcoming Patches::source(const Slice& slice, Span lines) const {
  if (shape_.source_is_patches()) return as_matrix().source(slice, lines);
  const auto [positions, depth] =
      side_ == Side::left ? std::pair(lines, slice.depth) : std::pair(slice.depth, lines);
  const int64_t element = size_of(shape_.dtype);
  const int64_t stride = shape_.across.source.step * shape_.source_channels;
  const int64_t length = std::min({depth.count, stride, shape_.across.taps * shape_.source_channels});
  const int64_t run = shape_.across.taps * shape_.source_channels;
  const Correlation::Position at = shape_.position(first_position_ + positions.start);
  const int64_t pixel = shape_.source_pixel(
      at.image, shape_.down.source.at(at.down) + (depth.end() - 1) / run, shape_.across.source.at(at.across));
  const std::byte* start = static_cast<const std::byte*>(source_) +
                           (pixel * shape_.source_channels + (depth.end() - 1) % run + 1 - length) * element;
  if (length == stride) return {start, 1, positions.count * stride * element, 0};
  return {start, positions.count, length * element, stride * element};
}

}  // namespace tally::cpu
