#pragma once

#include "ranks/team.h"
#include "runtime/device.h"

namespace keel::symmetric {

// One allocation that other ranks can reach: the program's buffer, its signal pad, and then Keel's own counters. Those
// count barriers and signals, which need nothing of a driver but its sums of 64 bits.
class Region {
 public:
  // `world` is the team of all ranks, or null if there is none yet.
  Region(Device& device, const ranks::Team* world, size_t buffer_size, size_t pad_size);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  // Waits for the device, since queued work does not keep memory alive.
  ~Region();

  Device& device() const { return device_; }
  const KeelSymmetric& calls() const { return *device_.driver().symmetric; }

  std::byte* data() const { return data_; }
  size_t buffer_size() const { return buffer_size_; }
  size_t pad_offset() const;
  size_t pad_size() const { return pad_size_; }
  size_t counters_offset() const;
  size_t size() const;

  // Returns true if the bytes lie in the buffer or in the pad.
  bool holds(const void* address, size_t bytes) const;

 private:
  Device& device_;
  const size_t buffer_size_;
  const size_t pad_size_;
  std::byte* data_ = nullptr;
};

}  // namespace keel::symmetric
