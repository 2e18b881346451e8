#pragma once

#include <c10/core/Allocator.h>

#include <optional>

#include "runtime/stream.h"

// Memory that CUDA's kernels and libraries take from the caching allocator. Keel takes it too, under a GPU model, and
// never touches it.
namespace keel::workspaces {

// For one call. Null without a model.
c10::DataPtr take(Stream& stream, size_t bytes);

// For cuDNN, whose choice Keel can only guess. Null if it does not fit, since PyTorch then tries a leaner algorithm.
c10::DataPtr take_estimate(Stream& stream, size_t bytes);

// As in ATen's cuda/CublasHandlePool.cpp, these keep one for each thread and stream, or take one for each call.
enum Library : uint8_t { kBlas, kBlasLt };

void use(Library library, Stream& stream);

size_t size_of(Library library);

// Nothing goes back to the variables' size.
void set_size(Library library, std::optional<size_t> bytes);

// Those of one stream, or all.
void clear(const Stream* stream = nullptr);

}  // namespace keel::workspaces
