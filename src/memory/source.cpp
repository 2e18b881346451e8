#include "memory/source.h"

namespace keel::memory {
namespace {

constexpr size_t kMostPinned = size_t{1} << 43;  // One request may ask for this much.

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

}  // namespace

Source::Source(Device& device, Kind kind)
    : device_(device),
      kind_(kind),
      pages_(kind == Kind::kDevice ? device.driver().virtual_memory : device.driver().pinned_virtual_memory) {}

uintptr_t Source::allocate(size_t size) {
  void* address = nullptr;
  const auto call = [&] { return device_.driver().memory_allocate(device_.handle(), size, &address); };
  const bool done = fits(device_.take_memory(size, call), "memory_allocate");
  return done ? reinterpret_cast<uintptr_t>(address) : 0;
}

void Source::free(uintptr_t address, size_t size) noexcept {
  device_.driver().memory_free(device_.handle(), pointer(address), size);
  device_.note_memory_returned(size);
}

uintptr_t Source::reserve(size_t size) {
  void* address = nullptr;
  const bool done = fits(pages_->range_reserve(device_.handle(), size, &address), "range_reserve");
  return done ? reinterpret_cast<uintptr_t>(address) : 0;
}

void Source::unreserve(uintptr_t address, size_t size) noexcept {
  pages_->range_free(device_.handle(), pointer(address), size);
}

bool Source::might_have(size_t size) const {
  return kind_ == Kind::kPinned ? size <= kMostPinned : has_spare_pages() || size <= device_.free_memory();
}

bool Source::map(uintptr_t address, size_t size, KeelPage*& page) {
  if (has_spare_pages() && spare_pages_.back().size == size) {
    page = spare_pages_.back().page;
    spare_pages_.pop_back();
  } else if (!create_page(size, page)) {
    return false;
  }
  const KeelStatus status = pages_->page_map(device_.handle(), pointer(address), size, page);
  if (status != KEEL_OK) {
    destroy_page(page, size);
  }
  return fits(status, "page_map");
}

void Source::unmap(uintptr_t address, size_t size, KeelPage* page, bool keep) noexcept {
  pages_->page_unmap(device_.handle(), pointer(address), size);
  if (keep) {
    spare_pages_.push_back({.page = page, .size = size});
  } else {
    destroy_page(page, size);
  }
}

void Source::drop_spare_pages() noexcept {
  for (const auto [page, size] : spare_pages_) {
    destroy_page(page, size);
  }
  spare_pages_.clear();
}

bool Source::create_page(size_t size, KeelPage*& page) {
  const auto call = [&] { return pages_->page_create(device_.handle(), size, &page); };
  return fits(kind_ == Kind::kDevice ? device_.take_memory(size, call) : call(), "page_create");
}

void Source::destroy_page(KeelPage* page, size_t size) noexcept {
  pages_->page_destroy(device_.handle(), page, size);
  if (kind_ == Kind::kDevice) {
    device_.note_memory_returned(size);
  }
}

bool Source::fits(KeelStatus status, const char* function) const {
  return device_.driver().check_unless(KEEL_OUT_OF_MEMORY, status, function);
}

}  // namespace keel::memory
