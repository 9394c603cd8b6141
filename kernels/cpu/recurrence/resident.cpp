// A whole layer in one parallel region. With a small batch, a step's time is that of streaming the weight
// through the caches. So each thread packs the columns of its own units once and keeps to them, bf16 stays
// bf16, and every other step sweeps them backwards, starting with what the last step left nearest. Samples
// that have ended cost nothing. In configuration 1 each direction has half of the threads.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/cpu/matmul/packing.h"
#include "kernels/cpu/recurrence/cells.h"
#include "kernels/cpu/recurrence/widening.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

/// A block of the weight stays in the second-level cache while strips of samples pass over it, and a strip's
/// share of the depth stays in the first.
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kBlockWords = 256;

struct Block {
  int64_t gate, first_unit, units;
  /// Of the depth.
  int64_t first_word, words;
  /// In the direction's panels.
  int64_t offset;
};

/// One thread's share of a direction.
struct Part {
  int64_t first_unit, end_unit;
  std::vector<Block> blocks;
};

/// The sizes of a step's product, and of a direction's scratch memory. That holds the panels, then for each
/// sample its sums, its carried values, and its left-hand rows of this step and the next.
struct Layout {
  explicit Layout(const Node& node)
      : size(recurrence_dimensions(node)),
        forward(node.is(kRecurrence)),
        widens(size.dtype == DType::bf16 && best_microkernel(size.dtype).group == 1),
        kernel(widens ? widening_microkernel() : best_microkernel(size.dtype)),
        gates(forward ? gate_count(size.cell) : 1),
        padded_width(round_up(size.width, kernel.width)),
        depth(forward ? size.width : size.gate_width()),
        depth_words(kernel.words_of(depth)) {}

  int64_t columns() const { return gates * padded_width; }
  /// What a left-hand row takes for so many words of depth.
  int64_t left_words(int64_t words) const { return widens ? 2 * words : words; }
  /// A line more than a row, so that the rows do not share cache sets.
  int64_t left_stride() const { return left_words(depth_words) + kDepthMultiple; }
  int64_t panel_words() const { return columns() * depth_words; }
  int64_t state_words() const { return size.batch * (columns() + padded_width + 2 * left_stride()); }
  int64_t words_a_direction() const { return panel_words() + state_words(); }

  Part part(int64_t index, int64_t parts) const {
    const auto edge = [&](int64_t at) {
      return std::min(part_start(padded_width / kernel.width, parts, at) * kernel.width, size.width);
    };
    Part own{edge(index), edge(index + 1), {}};
    for (int64_t gate = 0; gate < gates; ++gate) {
      for (int64_t unit = own.first_unit; unit < own.end_unit; unit += kBlockColumns) {
        const int64_t units = std::min(kBlockColumns, own.end_unit - unit);
        for (int64_t word = 0; word < depth_words; word += kBlockWords) {
          own.blocks.push_back(
              {gate, unit, units, word, std::min(kBlockWords, depth_words - word),
               (gate * padded_width + unit) * depth_words + word * round_up(units, kernel.width)});
        }
      }
    }
    return own;
  }

  RecurrenceDimensions size;
  bool forward, widens;
  Microkernel kernel;
  int64_t gates, padded_width, depth, depth_words;
};

/// One direction of one launch. Its scratch rows go from the longest sample to the shortest, so those that
/// have a given step come first.
class Direction {
 public:
  Direction(const Layout& layout, const Operands& operands, int direction)
      : layout_(layout),
        size_(layout.size),
        operands_(operands),
        direction_(direction),
        panels_(static_cast<Word*>(operands.workspace) + direction * layout.words_a_direction()),
        sums_(panels_ + layout.panel_words()),
        carried_(sums_ + size_.batch * layout.columns()),
        left_(carried_ + size_.batch * layout.padded_width) {}

  void clear() const { std::fill_n(sums_, layout_.state_words(), 0.0F); }

  void pack_weight(const Part& part) const {
    const MatrixView weight{operands_.inputs[RecurrenceDimensions::kFirstWeight + direction_], DType::f32,
                            size_.width};
    const int64_t group = layout_.kernel.group;
    for (const Block& block : part.blocks) {
      const int64_t column = block.gate * size_.width + block.first_unit;
      const int64_t first = block.first_word * group;
      PackJob job = right_hand_job(layout_.forward ? weight.at(column, first) : weight.at(first, column),
                                   layout_.forward, std::min(block.words * group, layout_.depth - first),
                                   block.units, group, layout_.kernel.width, panels_ + block.offset);
      job.rounding = size_.dtype;
      pack(job);
    }
  }

  void run_step(const Part& part, int64_t done, std::span<const int32_t> order, CellKernel cell) const {
    const int64_t step = layout_.forward == (direction_ == 0) ? done : size_.steps - 1 - done;
    const int32_t* lengths = operands_.input<int32_t>(1);
    const int64_t active =
        std::ranges::count_if(order, [&](int32_t sample) { return step < lengths[sample]; });
    if (done > 0) multiply(part, step, active);

    const int64_t previous_step = direction_ == 0 ? step - 1 : step + 1;
    for (int64_t place = 0; place < size_.batch; ++place) {
      const auto row_at = [&](int64_t at) {
        return (direction_ * size_.steps + at) * size_.batch + order[place];
      };
      if (place >= active) {
        write_zeros(part, row_at(step));
        continue;
      }
      cell(size_, operands_,
           {row_at(step), 0 <= previous_step && previous_step < size_.steps ? row_at(previous_step) : -1,
            part.first_unit, part.end_unit, sums_ + place * layout_.columns(), layout_.padded_width,
            carried_ + place * layout_.padded_width, left_row(step + 1, place), layout_.widens});
    }
  }

 private:
  Word* left_row(int64_t step, int64_t place) const {
    return left_ + (step % 2 * size_.batch + place) * layout_.left_stride();
  }

  void multiply(const Part& part, int64_t step, int64_t rows) const {
    const int64_t strips = ceil_div(rows, kMostTileRows);
    // By the step's own number, so that padding changes the order of no sum.
    const bool backwards = step % 2 == 1;
    for (size_t index = 0; index < part.blocks.size(); ++index) {
      const Block& block = part.blocks[backwards ? part.blocks.size() - 1 - index : index];
      const bool starts_sums =
          backwards ? block.first_word + block.words == layout_.depth_words : block.first_word == 0;
      for (int64_t strip = 0; strip < strips; ++strip) {
        const int64_t first = part_start(rows, strips, strip);
        const MatrixView sums = MatrixView{sums_, DType::f32, layout_.columns()}.at(
            first, block.gate * layout_.padded_width + block.first_unit);
        layout_.kernel.multiply({.left = left_row(step, first) + layout_.left_words(block.first_word),
                                 .left_stride = layout_.left_stride(),
                                 .right = panels_ + block.offset,
                                 .panel_stride = block.words * layout_.kernel.width,
                                 .depth = block.words,
                                 .rows = part_start(rows, strips, strip + 1) - first,
                                 .columns = round_up(block.units, layout_.kernel.width),
                                 .addend = starts_sums ? MatrixView{} : sums,
                                 .result = sums});
      }
    }
  }

  void write_zeros(const Part& part, int64_t row) const {
    for (size_t output = 0; output < operands_.outputs.size(); ++output) {
      const int64_t gates = layout_.forward ? (output == 1 ? kKeptGates : 1) : gate_count(size_.cell);
      const MatrixView matrix{operands_.outputs[output], output == 2 ? DType::f32 : size_.dtype, size_.width};
      for (int64_t gate = 0; gate < gates; ++gate) {
        std::memset(matrix.at(row * gates + gate, part.first_unit).data, 0,
                    (part.end_unit - part.first_unit) * size_of(matrix.dtype));
      }
    }
  }

  const Layout& layout_;
  const RecurrenceDimensions& size_;
  const Operands& operands_;
  int direction_;
  Word *panels_, *sums_, *carried_, *left_;
};

/// The samples from the longest to the shortest, at the end of the workspace.
std::span<const int32_t> order_samples(const Layout& layout, const Operands& operands) {
  const std::span order(
      static_cast<int32_t*>(operands.workspace) + layout.size.directions * layout.words_a_direction(),
      layout.size.batch);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](int32_t sample) { return operands.input<int32_t>(1)[sample]; });
  return order;
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Layout layout(node);
  const Team team(node, context);
  const int at_once = context.configuration + 1;
  std::vector<Part> parts(team.size() / at_once);
  for (int64_t index = 0; index < std::ssize(parts); ++index)
    parts[index] = layout.part(index, std::ssize(parts));

  return [=, cell = cell_kernel(node)](const Operands& operands) {
    const std::span<const int32_t> order = order_samples(layout, operands);
    for (int direction = 0; direction < layout.size.directions; ++direction)
      Direction(layout, operands, direction).clear();
    // One share for each thread, so that all of them come to the barrier.
    team.share(team.size(), [&](int64_t begin, int64_t end) {
      for (int first = 0; first < layout.size.directions; first += at_once) {
        const auto for_own_parts = [&](const auto& visit) {
          for (size_t share = begin; std::cmp_less(share, end); ++share) {
            visit(Direction(layout, operands, first + static_cast<int>(share / parts.size())),
                  parts[share % parts.size()]);
          }
        };
        for_own_parts([](const Direction& direction, const Part& part) { direction.pack_weight(part); });
        for (int64_t done = 0; done < layout.size.steps; ++done) {
          for_own_parts([&](const Direction& direction, const Part& part) {
            direction.run_step(part, done, order, cell);
          });
          if (parts.size() > 1) {
#pragma omp barrier
          }
        }
      }
    });
  };
}

Variant variant_for(const Op& op) {
  return {
      .op = &op,
      .backend = "cpu",
      .name = "resident",
      .workspace =
          [](const Node& node, const KernelContext&) {
            const Layout layout(node);
            return (layout.size.directions * layout.words_a_direction() + layout.size.batch) *
                   int64_t{sizeof(Word)};
          },
      .configurations =
          [](const Node& node, const KernelContext& context) {
            return Team(node, context).size() % 2 == 0 ? node.as<RecurrenceAttributes>().directions : 1;
          },
      .prepare = prepare,
  };
}

const RegisterVariant kForward(variant_for(kRecurrence));
const RegisterVariant kBackward(variant_for(kRecurrenceGrad));

}  // namespace
}  // namespace tally::cpu
