#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StorageImpl.h>

#include "memory/history.h"
#include "runtime/stream.h"

// PyTorch's allocators for device and pinned memory, on top of memory/ and the driver, and CUDA's workspaces.
//
// Ordering: a device block belongs to the stream that it was allocated on. As on CUDA, a program that uses it on
// another stream has to call record_stream.
// Lifetime: the allocators are never destroyed, so a tensor may be freed at any time. A forked child frees nothing.
// Failure: running out of device memory throws c10::OutOfMemoryError, after which the program may go on.
namespace keel {

// Returns the block engine as PyTorch sees it. It allocates on the current stream of the current device.
c10::DeviceAllocator& device_allocator();

// Undoes record_stream.
void erase_stream(const c10::DataPtr& data, Stream& stream);

// Throws c10::OutOfMemoryError.
c10::DataPtr allocate_on(Stream& stream, size_t bytes);

// Makes a block live again, for a private pool that is being put back as it was.
c10::DataPtr allocate_again(Stream& stream, const memory::BlockInfo& was);

// Python sets this. It is called on the failing thread, before the error is thrown.
inline void (*g_observe_out_of_memory)(int device, size_t bytes) = nullptr;

void resize_storage(const c10::Storage& storage, size_t bytes);

// A resize has two halves: taking a new block, and moving there in the order of the device's current stream.
c10::DataPtr allocate_for(const c10::StorageImpl& storage, size_t bytes);
void move_storage(c10::StorageImpl& storage, c10::DataPtr data, size_t bytes);

}  // namespace keel
