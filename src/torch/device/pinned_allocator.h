#pragma once

#include <ATen/core/CachingHostAllocator.h>

namespace keel {

at::HostAllocator& pinned_allocator();

// True for any address inside a pinned block, in a forked child too.
bool is_pinned(const void* address);

}  // namespace keel
