// Keeps the best columns so far in a heap, and turns nearly all others away with one comparison.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "engine/ops/reduce.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

void find_best(std::span<const float> row, std::span<int32_t> best) {
  const auto rank = [&](int32_t column) {
    return std::isnan(row[column]) ? -std::numeric_limits<float>::infinity() : row[column];
  };
  const auto better = [&](int32_t a, int32_t b) { return rank(a) != rank(b) ? rank(a) > rank(b) : a < b; };
  std::iota(best.begin(), best.end(), 0);
  std::ranges::make_heap(best, better);
  float to_beat = rank(best.front());
  for (size_t column = best.size(); column < row.size(); ++column) {
    if (row[column] > to_beat) [[unlikely]] {
      std::ranges::pop_heap(best, better);
      best.back() = static_cast<int32_t>(column);
      std::ranges::push_heap(best, better);
      to_beat = rank(best.front());
    }
  }
  std::ranges::sort_heap(best, better);
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [team = Team(node, context), rows = node.inputs[0].dim(0), columns = node.inputs[0].dim(1),
          k = node.as<TopKAttributes>().k](const Operands& operands) {
    team.share(rows, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::span<const float> x(operands.input<float>(0) + row * columns, columns);
        const std::span best(operands.output<int32_t>(1) + row * k, k);
        find_best(x, best);
        std::ranges::transform(best, operands.output<float>(0) + row * k,
                               [&](int32_t column) { return x[column]; });
      }
    });
  };
}

const RegisterVariant kHeap{{.op = &kTopK, .backend = "cpu", .name = "heap", .prepare = prepare}};

}  // namespace
}  // namespace tally::cpu
