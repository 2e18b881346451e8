#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StorageImpl.h>

#include "memory/history.h"
#include "runtime/stream.h"

namespace keel {

// The block engine as PyTorch sees it. It allocates on the current stream of the current device.
c10::DeviceAllocator& device_allocator();

// Undoes record_stream.
void erase_stream(const c10::DataPtr& data, Stream& stream);

// Throws c10::OutOfMemoryError.
c10::DataPtr allocate_on(Stream& stream, size_t bytes);

// For a private pool that is being put back as it was.
c10::DataPtr allocate_again(Stream& stream, const memory::BlockInfo& was);

// Called on the failing thread, before the error is thrown. Python sets it.
inline void (*g_observe_out_of_memory)(int device, size_t bytes) = nullptr;

void resize_storage(const c10::Storage& storage, size_t bytes);

// The two halves of a resize: taking a new block, and moving there in the order of the device's current stream.
c10::DataPtr allocate_for(const c10::StorageImpl& storage, size_t bytes);
void move_storage(c10::StorageImpl& storage, c10::DataPtr data, size_t bytes);

}  // namespace keel
