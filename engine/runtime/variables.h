#pragma once

#include "engine/core/host_tensor.h"
#include "engine/memory/variable.h"
#include "engine/runtime/device.h"

// Each of these gives the variable its storage and starting values first, if it has none yet.

namespace tally {

std::byte* address_of(Device& device, Variable& variable);
/// Both wait for the device.
HostTensor read_variable(Device& device, Variable& variable);
void write_variable(Device& device, Variable& variable, const HostTensor& values);

}  // namespace tally
