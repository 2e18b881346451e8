#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

namespace keel::memory {

// Host memory for the temporaries of CPU kernels, such as a convolution's reordered input.
//
// malloc gives large blocks back to the system at once, so each run of a kernel would fault its pages in again. This
// keeps them. It is not counted as device memory, and it never holds more than its capacity.
class Scratch {
 public:
  explicit Scratch(size_t capacity);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Returns null if there is no room.
  void* allocate(size_t size);
  void free(void* address) noexcept;

  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(base_) < capacity_;
  }

  // Gives the system the pages after the last live block.
  void trim();

 private:
  std::byte* base_ = nullptr;
  size_t capacity_ = 0;

  std::mutex mutex_;
  std::map<size_t, size_t> live_;  // Each start maps to its end. There are only ever a few.
};

}  // namespace keel::memory
