#pragma once

#include <string>

#include "engine/runtime/variant.h"

namespace tally::cpu {

std::string onednn_version();

/// Whether the processor has matrix units for bf16, and the system lets this process use them.
bool has_amx();

/// Whether oneDNN has a fast kernel for this product.
bool onednn_can_multiply(const Node& matmul, const KernelContext& context);

}  // namespace tally::cpu
