#include "engine/ops/pooling.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct PoolingCases : CaseFamily {
  void record() {
    const Window lopsided{{2, 3}, {3, 1}, {1, 2}};
    for (const auto& [shape, window] : {std::pair{Shape{2, 5, 4, 3}, Window::centered(3, 2)},
                                        {{1, 6, 3, 5}, lopsided},
                                        {{2, 14, 12, 40}, {{3, 3}, {2, 2}}},
                                        {{2, 9, 35, 67}, Window::centered(3)},
                                        {{3, 7, 7, 2056}, {{7, 7}}}}) {
      const Tensor y = max_pool(real(shape), window);
      add(y);
      add(average_pool(real(shape), window));
      const Attributes& attributes = y.node().attributes;
      const TensorType& taps = y.node().types[1];
      add(kSumPool, {real(shape), input(taps)}, attributes);
      add(kUnpool, {real(y.shape()), input(taps)}, attributes);
      add(kUnpool, {real(y.shape())}, attributes);
    }
    add(upsample_nearest(real({2, 3, 4, 16})));
  }
};

const RegisterCases<PoolingCases> kCases("pooling");

}  // namespace
}  // namespace tally::reference
