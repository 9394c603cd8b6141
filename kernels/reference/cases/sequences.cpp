#include "engine/ops/ctc.h"
#include "engine/ops/recurrence.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct SequenceCases : CaseFamily {
  void add_recurrence(const RecurrenceDimensions& size) const {
    const RecurrenceAttributes attributes{size.cell, size.directions};
    Tensors inputs{real({size.rows(), size.gate_width()}), i32({size.batch})};
    for (int direction = 0; direction < size.directions; ++direction)
      inputs.push_back(f32({size.gate_width(), size.width}));
    add(kRecurrence, inputs, attributes);

    inputs[0] = real({size.rows(), size.width});
    inputs.push_back(real({size.rows(), (size.cell == Cell::relu ? 1 : kKeptGates) * size.width}));
    if (size.cell != Cell::relu) inputs.push_back(f32({size.rows(), size.width}));
    add(kRecurrenceGrad, inputs, attributes);
  }

  void record() {
    for (const Cell cell : {Cell::relu, Cell::gru, Cell::lstm}) {
      add_recurrence({cell, 2, 3, 3, 5});
      add_recurrence({cell, cell == Cell::gru ? 1 : 2, 4, 9, 104});
    }
    add_recurrence({Cell::gru, 1, 1, 1, 1});
    add_recurrence({Cell::relu, 2, 3, 2, 531});
    add_recurrence({Cell::relu, 1, 3, 10, 248});
    add_recurrence({Cell::lstm, 1, 2, 1, 520});

    for (const auto& [steps, batch, classes, labels] :
         {std::array<int64_t, 4>{1, 3, 2, 1}, {6, 8, 3, 4}, {60, 6, 29, 20}}) {
      add(kCtc, {real({steps, batch, classes}), i32({batch}), i32({batch, labels}), i32({batch})});
    }
  }
};

const RegisterCases<SequenceCases> kCases("sequences");

}  // namespace
}  // namespace tally::reference
