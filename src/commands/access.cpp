#include "commands/access.h"

#include <algorithm>

namespace keel {

void relocate(std::span<const Access> accesses, std::span<std::byte*> addresses, Access::Side sides,
              const std::function<std::byte*(const Extent&)>& place) {
  std::vector<const Access*> order;
  for (const Access& access : accesses) {
    if (!access.bytes.empty() && (access.side & sides) != 0) {
      order.push_back(&access);
    }
  }
  const auto start = [](const Access* access) { return access->bytes.begin() - access->lead; };
  std::ranges::sort(order, {}, start);
  for (auto first = order.begin(), last = first; first != order.end(); first = last) {
    const uintptr_t begin = start(*first);
    uintptr_t end = (*first)->bytes.end();
    for (++last; last != order.end() && start(*last) < end; ++last) {
      end = std::max(end, (*last)->bytes.end());
    }
    std::byte* moved = place(
        {.begin = std::bit_cast<const std::byte*>(begin),
         .size = end - begin,
         .is_overwritten = last == first + 1 && !(*first)->reads() && !(*first)->is_bound && (*first)->bytes.dense()});
    std::for_each(first, last, [&](const Access* access) {
      addresses[access - accesses.data()] = moved + (access->bytes.begin() - begin);
    });
  }
}

}  // namespace keel
