#pragma once

#include "kernels/cpu/matmul/tiling.h"

// The loops of our own products, whatever their factors are made of: matrices, panels or an image's patches.

namespace tally::cpu {

/// One side of a product. Its lines are the rows of the left side, or the columns of the right.
class Factor {
 public:
  /// The first row or panel, and the words from each to the next.
  struct Words {
    const Word* data;
    int64_t stride;
  };

  virtual ~Factor() = default;
  /// Gives the lines as the microkernel reads them, in `buffer` unless they exist so already. Left-hand rows
  /// lie kPackedRowStride apart there.
  virtual Words words(const Tiling::Slice& slice, Span lines, Word* buffer) const = 0;
  /// What `words` will read.
  virtual Upcoming source(const Tiling::Slice& slice, Span lines) const = 0;
};

enum class Side : uint8_t { left, right };

class MatrixFactor final : public Factor {
 public:
  MatrixFactor(Side side, const MatrixView& matrix, bool transposed, const Microkernel& kernel)
      : side_(side), matrix_(matrix), transposed_(transposed), kernel_(kernel) {}

  Words words(const Tiling::Slice& slice, Span lines, Word* buffer) const override;
  Upcoming source(const Tiling::Slice& slice, Span lines) const override;

  /// How a Tiling should treat such a left side.
  static ProductForm::Left left_form(DType dtype, bool transposed, const Microkernel& kernel);

 private:
  /// The rows and the columns of the matrix as stored.
  std::pair<Span, Span> block_of(Span depth, Span lines) const;

  Side side_;
  MatrixView matrix_;
  bool transposed_;
  Microkernel kernel_;
};

/// Where a product's sums go.
struct Sink {
  /// Either may have no data; the result has none when the sums stay apart.
  MatrixView result, addend;

  explicit Sink(const MatrixView& given_result, const MatrixView& given_addend = {})
      : result(given_result), addend(given_addend) {}
  virtual ~Sink() = default;

  /// Called before and after each strip of the last slice. The sums are still in the first-level cache.
  virtual void expect(Span /*rows*/, Span /*columns*/) const {}
  virtual void finish(Span /*rows*/, Span /*columns*/, const MatrixView& /*sums*/) const {}
};

struct Product {
  const Tiling& tiling;
  const Factor &left, &right;
  const Sink& sink;
  /// Of Tiling::workspace_words.
  Word* workspace;

  /// On the calling thread.
  void run_part(int64_t part) const;
  void run(const Team& team) const;
};

/// Part `index` of memory that `parts` strips fetch between them.
Upcoming share_of(const Upcoming& whole, int64_t parts, int64_t index);

}  // namespace tally::cpu
