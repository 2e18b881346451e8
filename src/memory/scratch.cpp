#include "memory/scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "memory/block.h"
#include "runtime/bytes.h"

namespace keel::memory {

Scratch::Scratch(size_t capacity) {
  void* base = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base != MAP_FAILED) {  // Otherwise there is never room, and kernels use malloc.
    madvise(base, capacity, MADV_DONTFORK);
    madvise(base, capacity, MADV_HUGEPAGE);
    base_ = static_cast<std::byte*>(base);
    capacity_ = capacity;
  }
}

Scratch::~Scratch() {
  if (base_ != nullptr) {
    munmap(base_, capacity_);
  }
}

void* Scratch::allocate(size_t size) {
  if (size > capacity_) {
    return nullptr;
  }
  size = round_up(size, kGranule);
  const std::scoped_lock lock(mutex_);
  size_t start = 0;
  for (auto block = live_.begin(); block != live_.end() && block->first < start + size; ++block) {
    start = block->second;
  }
  if (start + size > capacity_) {
    return nullptr;
  }
  live_.emplace(start, start + size);
  return base_ + start;
}

void Scratch::free(void* address) noexcept {
  const std::scoped_lock lock(mutex_);
  live_.erase(static_cast<std::byte*>(address) - base_);
}

void Scratch::trim() {
  const std::scoped_lock lock(mutex_);
  const size_t start = round_up(live_.empty() ? 0 : live_.rbegin()->second, getpagesize());
  if (start < capacity_) {
    madvise(base_ + start, capacity_ - start, MADV_DONTNEED);
  }
}

}  // namespace keel::memory
