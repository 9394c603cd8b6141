// For a k that is a large part of the row: three counting passes sort all of it, with no comparison to
// mispredict.
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "engine/ops/reduce.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

struct Entry {
  /// Smaller for a larger value.
  uint32_t key;
  int32_t column;
};

uint32_t key_of(float value) {
  // Adding zero makes the two zeros one.
  const auto bits =
      std::bit_cast<uint32_t>(std::isnan(value) ? -std::numeric_limits<float>::infinity() : value + 0.0F);
  return bits >> 31U != 0 ? bits : bits ^ 0x7fffffffU;
}

/// Equal keys keep their order. Gives whichever of the two holds the result.
std::span<Entry> sort(std::span<Entry> entries, std::span<Entry> spare) {
  constexpr unsigned kDigitBits = 11;
  constexpr unsigned kDigits = 1U << kDigitBits;
  for (unsigned shift = 0; shift < 32; shift += kDigitBits) {
    std::array<uint32_t, kDigits> places{};
    for (const Entry& entry : entries) ++places[(entry.key >> shift) % kDigits];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Entry& entry : entries) spare[places[(entry.key >> shift) % kDigits]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [team = Team(node, context), rows = node.inputs[0].dim(0), columns = node.inputs[0].dim(1),
          k = node.as<TopKAttributes>().k](const Operands& operands) {
    team.share(rows, [&](int64_t begin, int64_t end) {
      const std::span scratch(static_cast<Entry*>(operands.workspace) + 2 * begin * columns, 2 * columns);
      for (int64_t row = begin; row < end; ++row) {
        const float* x = operands.input<float>(0) + row * columns;
        for (int32_t column = 0; column < columns; ++column) scratch[column] = {key_of(x[column]), column};
        const std::span<Entry> sorted = sort(scratch.first(columns), scratch.last(columns));
        for (int64_t place = 0; place < k; ++place) {
          operands.output<float>(0)[row * k + place] = x[sorted[place].column];
          operands.output<int32_t>(1)[row * k + place] = sorted[place].column;
        }
      }
    });
  };
}

bool is_worth_sorting(const Node& node, const KernelContext&) {
  constexpr int64_t kLeastResults = 512;
  return node.as<TopKAttributes>().k >= kLeastResults;
}

const RegisterVariant kRadix{{.op = &kTopK,
                              .backend = "cpu",
                              .name = "radix",
                              .rank = 1,
                              .supports = is_worth_sorting,
                              .workspace =
                                  [](const Node& node, const KernelContext&) {
                                    return 2 * node.inputs[0].type().count() * int64_t{sizeof(Entry)};
                                  },
                              .prepare = prepare}};

}  // namespace
}  // namespace tally::cpu
