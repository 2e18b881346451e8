#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StorageImpl.h>

#include "runtime/stream.h"

namespace keel {

// The block engine as PyTorch sees it. It allocates on the current stream of the current device.
c10::DeviceAllocator& device_allocator();

// Throws c10::OutOfMemoryError.
c10::DataPtr allocate_on(Stream& stream, size_t bytes);

// Moves the storage to a new block, in the order of its device's current stream.
void resize_storage(c10::StorageImpl& storage, size_t bytes);

}  // namespace keel
