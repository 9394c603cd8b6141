#pragma once

#include <string>

namespace tally::cuda {

/// Machine code for `sm_<architecture>` from CUDA C++ that includes nothing. Needs no GPU.
std::string compile_source(const std::string& source, int architecture);

/// The `extern "C"` kernel of that name, ready to launch. Compiled once and then kept on disk.
const void* load_kernel(const std::string& source, const char* name, int architecture);

}  // namespace tally::cuda
