#pragma once

#include <string>

#include "engine/runtime/variant.h"

namespace tally::cpu {

std::string onednn_version();

/// Whether the processor has matrix units for bf16, and the system lets this process use them.
bool has_amx();

/// Whether oneDNN can run this product on them.
bool uses_amx(const Node& matmul, const KernelContext& context);

}  // namespace tally::cpu
