#include "memory/segment.h"

#include <algorithm>

namespace keel::memory {

std::unique_ptr<Segment> Segment::create(Source& source, size_t size, size_t page_size) {
  const uintptr_t address = page_size != 0 ? source.reserve(size) : source.allocate(size);
  return std::unique_ptr<Segment>(address != 0 ? new Segment(source, address, size, page_size) : nullptr);
}

Segment::~Segment() {
  if (paged()) {
    unmap(address_, size_);
    source_.unreserve(address_, size_);
  } else {
    source_.free(address_, size_);
  }
}

size_t Segment::held_bytes() const {
  return paged() ? page_size_ * std::ranges::count_if(pages_, [](const auto& page) { return page.has_value(); })
                 : size_;
}

bool Segment::is_mapped(uintptr_t address) const {
  return !paged() || (index_of(address) < pages_.size() && pages_[index_of(address)].has_value());
}

bool Segment::map(uintptr_t address, size_t size) {
  if (!source_.might_have(size)) {
    return false;
  }
  const size_t end = index_of(address + size);
  size_t index = index_of(address);
  pages_.resize(std::max(pages_.size(), end));
  try {
    for (KeelPage* page = nullptr; index < end && source_.map(address_ + (index * page_size_), page_size_, page);) {
      pages_[index++] = page;
    }
  } catch (...) {
    unmap(address, size);
    throw;
  }
  if (index < end) {
    unmap(address, size);
    return false;
  }
  return true;
}

void Segment::unmap(uintptr_t address, size_t size, bool keep_pages) noexcept {
  const size_t end = std::min(pages_.size(), index_of(address + size));
  for (size_t index = index_of(address); index < end; ++index) {
    if (auto& page = pages_[index]) {
      source_.unmap(address_ + (index * page_size_), page_size_, *page, keep_pages);
      page.reset();
    }
  }
}

}  // namespace keel::memory
