#pragma once

#include <deque>

#include "runtime/device.h"

namespace keel::memory {

// A device that only counts bytes and hands out addresses. Its streams are always idle.
class EmptyDevice {
 public:
  explicit EmptyDevice(uint64_t capacity);

  Device& device() { return device_; }

  // The driver hands these out, in order, before any address of its own choosing.
  std::deque<uintptr_t>& next_addresses();

 private:
  Device device_;
};

}  // namespace keel::memory
