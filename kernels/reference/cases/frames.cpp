#include "engine/ops/frames.h"

#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct FrameCases : CaseFamily {
  void record() {
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{9, 5, 7}, Shape{6, 84, 84}}) {
      const auto screen = [&] { return input({DType::u8, shape}); };
      add(stack_frames({screen(), screen(), screen(), screen()}, i32({shape[0]})));
    }
  }
};

const RegisterCases<FrameCases> kCases("frames");

}  // namespace
}  // namespace tally::reference
