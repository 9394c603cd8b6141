#include "engine/ops/spread_filter.h"

#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct SpreadFilterCases : CaseFamily {
  void record() {
    for (const Resampling resampling : {Resampling::down, Resampling::up}) {
      for (const auto& [first, last] : {std::pair<int64_t, int64_t>{1, 1}, {5, 3}, {37, 70}, {64, 32}}) {
        add(kSpreadFilter, {f32({first, 3, 3, last})}, SpreadAttributes{resampling, dtype});
        add(kFoldFilter, {real({first, 4, 4, last})}, SpreadAttributes{resampling, dtype});
      }
    }
  }
};

const RegisterCases<SpreadFilterCases> kCases("spread_filter");

}  // namespace
}  // namespace tally::reference
