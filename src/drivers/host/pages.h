#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keel::host {

// The size of a transparent huge page on x86-64, and on Arm with 4 KiB pages.
inline constexpr size_t kPageSize = size_t{2} << 20;

// Returns the machine's memory, or the limit of this process's control group if that is lower.
uint64_t machine_memory();

// How much of a device's memory is in use.
class Capacity {
 public:
  explicit Capacity(uint64_t total) : total_(total) {}

  uint64_t total() const { return total_; }
  uint64_t available() const { return total_ - used_.load(); }

  [[nodiscard]] bool take(uint64_t size);
  void give_back(uint64_t size) { used_ -= size; }

 private:
  const uint64_t total_;
  std::atomic<uint64_t> used_{0};
};

// A forked child inherits pinned memory, which may hold a data set, but not device memory.
enum class Memory : bool { kDevice, kPinned };

// These throw std::system_error if the kernel refuses. Pinned memory is locked where RLIMIT_MEMLOCK allows.
void* reserve(size_t size, Memory kind);
void commit(void* address, size_t size, Memory kind);
void* map(size_t size, Memory kind);  // This reserves and then commits.
void decommit(void* address, size_t size) noexcept;
void release(void* address, size_t size) noexcept;

// Returns how many bytes this process may lock, or zero if there is no limit.
uint64_t lock_limit();

}  // namespace keel::host
