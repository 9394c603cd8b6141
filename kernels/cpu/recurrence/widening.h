#pragma once

#include "kernels/cpu/matmul/microkernel.h"

namespace tally::cpu {

/// For processors without bf16 products: panels of bf16 pairs, widened in registers, times left-hand rows of
/// floats, two to a word of depth. A few rows then run at the fp32 rate from half the bytes. It takes whole
/// panels only, and an f32 addend and result.
Microkernel widening_microkernel();

}  // namespace tally::cpu
