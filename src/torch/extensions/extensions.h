#pragma once

#include "cuda_api/services.h"

// The runtime that CUDA extensions call: Keel's side of libkeel_cuda.so. It makes their launches, copies and waits into
// commands on Keel's streams, and runs their kernels from PTX.
//
// Ordering: serve() comes before any extension is loaded. One that was loaded earlier is refused at its first launch.
// Lifetime: a module is read at the first use of one of its kernels, and is kept from then on.
// Failure: an error that a GPU would have becomes CUDA's code, and the thread's last error. What only Keel lacks is
// thrown as keel.Unsupported, since few extensions check a launch. For a caller that is not built on PyTorch, and so
// expects no exception, it fails the stream instead.
namespace keel::extensions {

// This loads the library. The facts are the GPU model's, and the version is CUDA's as a number such as 13000.
void serve(const std::string& library, const cuda_api::DeviceFacts& gpu, int version);

// NVIDIA's libcudart and libcuda may come before Keel's library in a search. This leads the loaded ones' functions to
// Keel's.
void take_over_cuda();

// No refusal is thrown while the function runs. It is thrown afterwards.
void deferring_refusals(const std::function<void()>& function);

// Returns the text of the calling thread's last error, if nothing has asked for it.
std::optional<std::string> unread_error();

// As on CUDA the default stream's handle is null, and none is 1 or 2, which have meanings of their own.
void* handle_of(cuda_api::StreamId stream);
cuda_api::StreamId stream_of(void* handle, int device);

}  // namespace keel::extensions
