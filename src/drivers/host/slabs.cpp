#include "slabs.h"

#include <algorithm>
#include <bit>

namespace keel::host {

Slabs& Slabs::instance() {
  static auto* const slabs = new Slabs;  // It is never destroyed, since blocks may be freed at any point of the exit.
  return *slabs;
}

void* Slabs::take(size_t size) {
  constexpr size_t kAlignment = 512;
  const size_t piece = std::bit_ceil(std::max(size, kAlignment));
  const std::scoped_lock lock(mutex_);
  auto chosen = with_room_.lower_bound({piece, nullptr});
  if (chosen == with_room_.end() || chosen->first != piece) {
    auto* begin = static_cast<std::byte*>(map(kPageSize, Memory::kPinned));
    Slab& slab = slabs_[begin] = {.piece = piece, .free = {}};
    for (size_t end = kPageSize; end != 0; end -= piece) {
      slab.free.push_back(begin + end - piece);
    }
    chosen = with_room_.emplace(piece, begin).first;
  }
  std::vector<std::byte*>& free = slabs_.at(chosen->second).free;
  std::byte* address = free.back();
  free.pop_back();
  if (free.empty()) {
    with_room_.erase(chosen);
  }
  return address;
}

void Slabs::give_back(void* address) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = slabs_.lower_bound(static_cast<std::byte*>(address));
  auto& [begin, slab] = *found;
  slab.free.push_back(static_cast<std::byte*>(address));
  with_room_.emplace(slab.piece, begin);
  if (slab.free.size() * slab.piece == kPageSize) {
    with_room_.erase({slab.piece, begin});
    release(begin, kPageSize);
    slabs_.erase(found);
  }
}

}  // namespace keel::host
