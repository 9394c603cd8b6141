#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <source_location>

namespace tally::cuda {

/// Throws OutOfMemory or Error, with CUDA's words and the caller's place.
void check(cudaError_t status, std::source_location place = std::source_location::current());

/// Owns a CUDA handle. A failure to destroy one has nobody left to tell.
template <class Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::integral_constant<decltype(Destroy), Destroy>>;

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

OwnedEvent create_event(unsigned flags = cudaEventDisableTiming);
/// The blocks of a stream that gives way start only when no others are waiting to.
OwnedStream create_stream(bool gives_way = false);

}  // namespace tally::cuda
