#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace keel {

// This process's share of a device that others use too. A vendor's driver keeps such accounts itself; the host driver's
// devices are each process's own.
//
// The shares lie in one file. Each is kept valid by a lock on its bytes, which the kernel drops when its process dies.
class SharedCapacity {
 public:
  static constexpr const char* kFileVariable = "_KEEL_DEVICE_SHARES";

  struct Share {
    int64_t pid;
    uint64_t bytes;
  };

  // `device` is the machine's index. This returns null if the file cannot be opened or has no room.
  static std::unique_ptr<SharedCapacity> join(const std::string& path, int device, uint64_t capacity);

  // Returns all shares of one of the run's devices, this process's among them.
  static std::vector<Share> shares_in_the_run(int device);

  [[nodiscard]] bool claim(uint64_t bytes);
  void release(uint64_t bytes) noexcept;

  // Returns the shares that this process has to leave room for.
  std::vector<Share> others() const;

 private:
  SharedCapacity(int file, int device, uint64_t capacity) : file_(file), device_(device), capacity_(capacity) {}

  std::vector<Share> shares(int query) const;
  int64_t offset_of(int slot) const;
  void publish(uint64_t bytes) noexcept;

  const int file_;  // It stays open, since closing it would drop the locks of all the process's devices.
  const int device_;
  const uint64_t capacity_;
  int slot_ = 0;

  std::mutex mutex_;
  uint64_t held_ = 0;
};

uint64_t total_of(const std::vector<SharedCapacity::Share>& shares);

}  // namespace keel
