#pragma once

#include <c10/core/Allocator.h>

#include <optional>

#include "runtime/stream.h"

// Memory that CUDA's kernels and libraries take from the caching allocator. As CUDA, Keel takes it too, and never
// touches it.
namespace keel::workspaces {

// Takes memory for one call. Returns null unless the target counts its runtime's memory.
c10::DataPtr take(Stream& stream, size_t bytes);

// Takes Keel's guess at cuDNN's choice. Returns null if it does not fit, since PyTorch then tries a leaner algorithm.
c10::DataPtr take_estimate(Stream& stream, size_t bytes);

// As in ATen's cuda/CublasHandlePool.cpp, these keep one for each thread and stream, or take one for each call.
enum Library : uint8_t { kBlas, kBlasLt };

void use(Library library, Stream& stream);

size_t size_of(Library library);

// Without `bytes`, the size goes back to what the environment variables say.
void set_size(Library library, std::optional<size_t> bytes);

// Frees the workspaces of one stream, or of all.
void clear(const Stream* stream = nullptr);

}  // namespace keel::workspaces
