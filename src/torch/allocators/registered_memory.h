#pragma once

#include <cstddef>
#include <cstdint>

// The program's own memory that it has pinned with cudaHostRegister. It counts as pinned, and is copied as pageable
// memory is, since Keel cannot tell when it is freed.
namespace keel::registered_memory {

// Returns false if it overlaps a range that is registered.
bool add(uintptr_t address, size_t bytes);

// Returns false if no range starts there.
bool remove(uintptr_t address);

bool contains(const void* address);

}  // namespace keel::registered_memory
