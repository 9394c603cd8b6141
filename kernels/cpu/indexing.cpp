// Lookups and their gradients. Each thread owns a range of the result's rows, so sums need no atomics and
// have a fixed order.
#include "engine/ops/indexing.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

struct Lookup {
  int64_t indices, count, width;
  DType source, result;

  bool holds(int64_t index) const { return 0 <= index && index < count; }
};

/// Each of these writes rows [begin, end) of its op's result.
using WriteRows = void (*)(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end);

void clear_rows(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end) {
  const int64_t row_bytes = lookup.width * size_of(lookup.result);
  std::memset(operands.output<std::byte>() + begin * row_bytes, 0, (end - begin) * row_bytes);
}

void gather(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t index = operands.input<int32_t>(1)[row];
    if (!lookup.holds(index)) {
      clear_rows(lookup, operands, row, row + 1);
      continue;
    }
    with_element(lookup.source, [&]<class From>(From) {
      with_element(lookup.result, [&]<class To>(To) {
        convert(operands.input<From>(0) + index * lookup.width, operands.output<To>() + row * lookup.width,
                lookup.width);
      });
    });
  }
}

void scatter(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end) {
  if (operands.inputs.size() == 2) {
    clear_rows(lookup, operands, begin, end);
  } else if (operands.inputs[2] != operands.outputs[0]) {
    const float* table = operands.input<float>(2);
    std::copy(table + begin * lookup.width, table + end * lookup.width,
              operands.output<float>() + begin * lookup.width);
  }
  for (int64_t row = 0; row < lookup.indices; ++row) {
    const int64_t index = operands.input<int32_t>(1)[row];
    if (index < begin || index >= end) continue;
    with_element(lookup.source, [&]<class From>(From) {
      const From* from = operands.input<From>(0) + row * lookup.width;
      float* sums = operands.output<float>() + index * lookup.width;
      for_each_vector(lookup.width, [&](int64_t at, int64_t lanes) TALLY_INLINE {
        store(load(sums + at, lanes) + load(from + at, lanes), sums + at, lanes);
      });
    });
  }
}

void pick(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end) {
  with_element(lookup.source, [&]<class From>(From) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t index = operands.input<int32_t>(1)[row];
      operands.output<float>()[row] =
          lookup.holds(index) ? static_cast<float>(operands.input<From>(0)[row * lookup.count + index]) : 0;
    }
  });
}

void place(const Lookup& lookup, const Operands& operands, int64_t begin, int64_t end) {
  clear_rows(lookup, operands, begin, end);
  with_element(lookup.result, [&]<class To>(To) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t index = operands.input<int32_t>(1)[row];
      if (lookup.holds(index))
        operands.output<To>()[row * lookup.count + index] = To(operands.input<float>(0)[row]);
    }
  });
}

Launch prepare_lookup(const Node& node, const KernelContext& context) {
  const TensorType& result = node.types[0];
  const int64_t rows = result.shape[0];
  const Lookup lookup{node.inputs[1].dim(0), node.as<IndexAttributes>().count, result.count() / rows,
                      node.inputs[0].dtype(), result.dtype};
  const WriteRows write = node.is(kGatherRows)    ? gather
                          : node.is(kScatterRows) ? scatter
                          : node.is(kPickColumns) ? pick
                                                  : place;
  return [=, team = Team(node, context)](const Operands& operands) {
    team.share(rows, [&](int64_t begin, int64_t end) { write(lookup, operands, begin, end); });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_lookup);

Variant lookup_variant(const Op& op) {
  return {.op = &op, .backend = "cpu", .name = "rows", .prepare = TALLY_BEST_TARGET(prepare_lookup)};
}

const RegisterVariant kGather{lookup_variant(kGatherRows)};
const RegisterVariant kScatter{lookup_variant(kScatterRows)};
const RegisterVariant kPick{lookup_variant(kPickColumns)};
const RegisterVariant kPlace{lookup_variant(kPlaceColumns)};

}  // namespace
}  // namespace tally::cpu
#endif
