#pragma once

#include <filesystem>

#include "engine/core/host_tensor.h"

namespace tally {

using Metadata = std::map<std::string, std::string>;

/// Reads F32, BF16, I32 and U8 as they are, F16 and F64 as f32, and I64 as i32 (refusing a value that does
/// not fit). The whole header is checked against the file's size before any tensor is read.
HostTensors read_safetensors(const std::filesystem::path& path, Metadata* metadata = nullptr);
/// Checks the header likewise, and reads no tensor.
Metadata read_safetensors_metadata(const std::filesystem::path& path);

/// Readers see the old file or the whole new one.
void write_safetensors(const std::filesystem::path& path, const HostTensors& tensors,
                       const Metadata& metadata = {});

}  // namespace tally
