#include "memory/segment.h"

#include "runtime/bytes.h"

namespace keel::memory {
namespace {

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

bool fits(const Device& device, KeelStatus status, const char* function) {
  return device.driver().check_unless(KEEL_OUT_OF_MEMORY, status, function);
}

}  // namespace

std::unique_ptr<Segment> Segment::allocate(Device& device, size_t size) {
  void* address = nullptr;
  if (!fits(device, device.driver().memory_allocate(device.handle(), size, &address), "memory_allocate")) {
    return nullptr;
  }
  return std::unique_ptr<Segment>(new Segment(device, address, size, 0));
}

std::unique_ptr<Segment> Segment::reserve(Device& device, size_t size, size_t page_size) {
  void* address = nullptr;
  if (!fits(device, device.driver().virtual_memory->range_reserve(device.handle(), size, &address), "range_reserve")) {
    return nullptr;
  }
  return std::unique_ptr<Segment>(new Segment(device, address, size, page_size));
}

Segment::Segment(Device& device, void* address, size_t size, size_t page_size)
    : device_(device), address_(reinterpret_cast<uintptr_t>(address)), size_(size), page_size_(page_size) {}

Segment::~Segment() {
  if (paged()) {
    unmap(address_, size_);
    device_.driver().virtual_memory->range_free(device_.handle(), pointer(address_), size_);
  } else {
    device_.driver().memory_free(device_.handle(), pointer(address_), size_);
  }
}

bool Segment::is_mapped(uintptr_t address) const {
  return !paged() || pages_.contains(address_ + round_down(address - address_, page_size_));
}

bool Segment::map(uintptr_t address, size_t size) {
  if (size > device_.free_memory()) {
    return false;  // Finding that out page by page would be slow.
  }
  try {
    for (uintptr_t page = address; page < address + size; page += page_size_) {
      if (!map_page(page)) {
        unmap(address, size);
        return false;
      }
    }
  } catch (...) {
    unmap(address, size);
    throw;
  }
  return true;
}

bool Segment::map_page(uintptr_t address) {
  const KeelVirtualMemory& driver = *device_.driver().virtual_memory;
  KeelPage* page = nullptr;
  if (!fits(device_, driver.page_create(device_.handle(), page_size_, &page), "page_create")) {
    return false;
  }
  const KeelStatus status = driver.page_map(device_.handle(), pointer(address), page_size_, page);
  if (status != KEEL_OK) {
    driver.page_destroy(device_.handle(), page, page_size_);
    return fits(device_, status, "page_map");
  }
  pages_.emplace(address, page);
  return true;
}

void Segment::unmap(uintptr_t address, size_t size) noexcept {
  const KeelVirtualMemory& driver = *device_.driver().virtual_memory;
  for (auto page = pages_.lower_bound(address); page != pages_.end() && page->first < address + size;) {
    driver.page_unmap(device_.handle(), pointer(page->first), page_size_);
    driver.page_destroy(device_.handle(), page->second, page_size_);
    page = pages_.erase(page);
  }
}

}  // namespace keel::memory
