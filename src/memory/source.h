#pragma once

#include <vector>

#include "runtime/device.h"

namespace keel::memory {

// Where a pool's memory comes from: the driver's calls for a device's own memory, or for pinned memory.
// Running out is a null or false result; any other failure throws.
class Source {
 public:
  enum class Kind : bool { kDevice, kPinned };

  Source(Device& device, Kind kind);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { drop_spare_pages(); }

  Device& device() const { return device_; }

  uintptr_t allocate(size_t size);
  void free(uintptr_t address, size_t size) noexcept;

  uintptr_t reserve(size_t size);
  void unreserve(uintptr_t address, size_t size) noexcept;

  // Returns false if this much is certainly not to be had, which would be slow to find out page by page.
  bool might_have(size_t size) const;

  [[nodiscard]] bool map(uintptr_t address, size_t size, KeelPage*& page);

  // A page that is kept stays the process's, and serves a later map.
  void unmap(uintptr_t address, size_t size, KeelPage* page, bool keep) noexcept;
  void drop_spare_pages() noexcept;
  bool has_spare_pages() const { return !spare_pages_.empty(); }

 private:
  struct SparePage {
    KeelPage* page;
    size_t size;
  };

  bool create_page(size_t size, KeelPage*& page);
  void destroy_page(KeelPage* page, size_t size) noexcept;
  bool fits(KeelStatus status, const char* function) const;

  Device& device_;
  const Kind kind_;
  const KeelVirtualMemory* const pages_;
  std::vector<SparePage> spare_pages_;
};

}  // namespace keel::memory
