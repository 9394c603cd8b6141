#pragma once

#include <filesystem>

#include "engine/core/host_tensor.h"

namespace tally {

using Metadata = std::map<std::string, std::string>;

/// Reads F32, BF16 and I32 as they are, F16 and F64 as f32, and I64 as i32 (refusing a value that does not
/// fit). The whole header is checked against the file's size before any tensor is read.
HostTensors read_safetensors(const std::filesystem::path& path, Metadata* metadata = nullptr);

/// Readers see the old file or the whole new one.
void write_safetensors(const std::filesystem::path& path, const HostTensors& tensors,
                       const Metadata& metadata = {});

}  // namespace tally
