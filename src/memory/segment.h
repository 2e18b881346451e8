#pragma once

#include <memory>
#include <optional>

#include "memory/block.h"
#include "memory/source.h"

namespace keel::memory {

// What is held from the driver: one plain allocation, or a range of addresses with pages mapped here and there.
class Segment {
 public:
  // The segment is plain if `page_size` is zero. Returns null if the source is out of memory.
  static std::unique_ptr<Segment> create(Source& source, size_t size, size_t page_size);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  uintptr_t address() const { return address_; }
  size_t size() const { return size_; }
  bool paged() const { return page_size_ != 0; }
  size_t page_size() const { return page_size_; }
  size_t held_bytes() const;
  bool is_mapped(uintptr_t address) const;

  // Maps all of these pages or none. Returns false if the source is out of memory.
  [[nodiscard]] bool map(uintptr_t address, size_t size);
  void unmap(uintptr_t address, size_t size, bool keep_pages = false) noexcept;

  Block* first = nullptr;
  Context context;

 private:
  Segment(Source& source, uintptr_t address, size_t size, size_t page_size)
      : source_(source), address_(address), size_(size), page_size_(page_size) {}

  size_t index_of(uintptr_t address) const { return (address - address_) / page_size_; }

  Source& source_;
  const uintptr_t address_;
  const size_t size_;
  const size_t page_size_;
  std::vector<std::optional<KeelPage*>> pages_;  // The list goes only as far as pages have been mapped.
};

}  // namespace keel::memory
