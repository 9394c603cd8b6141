#include "engine/ops/batched_matmul.h"

#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct BatchedMatmulCases : CaseFamily {
  void record() {
    for (const auto& [batch, rows, columns, depth] : std::vector<BatchedMatmulDimensions>{
             {1, 1, 1, 1}, {3, 5, 7, 2}, {1, 67, 131, 64}, {5, 34, 37, 32}, {2, 2, 70, 531}}) {
      for (const auto& [a, b] : {Transposed{false, false}, {false, true}, {true, false}, {true, true}}) {
        add(batched_matmul(a ? real({depth, batch, rows}) : real({rows, batch, depth}),
                           b ? real({columns, batch, depth}) : real({depth, batch, columns}), {a, b}));
      }
    }
  }
};

const RegisterCases<BatchedMatmulCases> kCases("batched_matmul");

}  // namespace
}  // namespace tally::reference
