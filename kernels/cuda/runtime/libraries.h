#pragma once

#include <filesystem>
#include <string>

namespace tally::cuda {

enum class Library : unsigned char { driver, nvml, cublaslt, nvrtc, cupti, cudnn, nccl };

/// Opens the library on first use: from the loader's path, a CUDA toolkit, or the `nvidia` packages that
/// come with PyTorch. Throws an error that says what is missing and how to get it.
void* find_symbol(Library library, const char* name);

/// The file that `find_symbol` uses.
std::filesystem::path file_of(Library library);

/// "9.19.0" for 91900, as these libraries number themselves.
std::string dotted_version(size_t number);

}  // namespace tally::cuda

/// A function that a header declares, from a library that is opened when it is first called.
#define TALLY_NVIDIA(library, function)                                          \
  ([] {                                                                          \
    static auto* const found = reinterpret_cast<decltype(&(function))>(          \
        ::tally::cuda::find_symbol(::tally::cuda::Library::library, #function)); \
    return found;                                                                \
  }())
