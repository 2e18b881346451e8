#pragma once

#include <map>
#include <memory>

#include "memory/block.h"
#include "runtime/device.h"

namespace keel::memory {

// What is held from the driver: one plain allocation, or a range of addresses with pages mapped here and there.
class Segment {
 public:
  // Null if the device is out of memory.
  static std::unique_ptr<Segment> allocate(Device& device, size_t size);
  static std::unique_ptr<Segment> reserve(Device& device, size_t size, size_t page_size);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  uintptr_t address() const { return address_; }
  size_t size() const { return size_; }
  bool paged() const { return page_size_ != 0; }
  size_t page_size() const { return page_size_; }
  size_t held_bytes() const { return paged() ? pages_.size() * page_size_ : size_; }
  bool is_mapped(uintptr_t address) const;

  // Maps all of these pages or none. False if the device is out of memory.
  [[nodiscard]] bool map(uintptr_t address, size_t size);
  void unmap(uintptr_t address, size_t size) noexcept;

  Block* first = nullptr;

 private:
  Segment(Device& device, void* address, size_t size, size_t page_size);

  bool map_page(uintptr_t address);

  Device& device_;
  const uintptr_t address_;
  const size_t size_;
  const size_t page_size_;
  std::map<uintptr_t, KeelPage*> pages_;
};

}  // namespace keel::memory
