#include "sanitizer/guarded_block.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <ranges>
#include <utility>

#include "runtime/bytes.h"
#include "sanitizer/limits.h"

namespace keel::sanitizer {
namespace {

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

// Each change of protection between two pages costs the process a mapping, of which Linux allows about 65,000.
constexpr int64_t kMostEdges = 16384;
std::atomic<int64_t> g_edges{0};

}  // namespace

size_t GuardedBlock::page_size() {
  static const auto size = static_cast<size_t>(getpagesize());
  return size;
}

GuardedBlock::GuardedBlock(uintptr_t begin, size_t size)
    : begin_(begin), used_(size), size_(round_up(size, page_size())), pages_(size_ / page_size()) {}

// Returns the copies in flight that may touch these bytes, in order of their first byte.
auto GuardedBlock::flights_near(const Footprint& bytes) const {
  const auto from = [this](uintptr_t address) {
    return flights_.lower_bound(
        {.bytes = Footprint(address, 0), .download = false, .stream = Actor::host(), .has_values = false});
  };
  return std::ranges::subrange(from(bytes.begin() - longest_flight_), from(bytes.end()));
}

void* GuardedBlock::stage(const Footprint& bytes) {
  const Pages pages = pages_of(bytes);
  RangeMap<Run> arriving;
  if (std::ranges::any_of(std::span(pages_).subspan(pages.first, pages.end - pages.first), &Page::downloads)) {
    for (const auto& [flight, time] : flights_near(bytes)) {
      if (flight.download && flight.has_values && flight.bytes.intersects(bytes)) {
        flight.bytes.for_each_run(
            [&](uintptr_t begin, size_t size) { arriving.insert({.begin = begin, .end = begin + size}); });
      }
    }
  }
  relax(pages, kReadable);
  bytes.for_each_run([&](uintptr_t begin, size_t size) {
    const uintptr_t end = begin + size;
    const auto copy_up_to = [&](uintptr_t stop) {
      std::memcpy(pointer(begin + size_), pointer(begin), std::max(stop, begin) - begin);
    };
    for (const Run& skipped : arriving.between(begin, end)) {
      copy_up_to(skipped.begin);
      begin = skipped.end;
    }
    copy_up_to(end);
  });
  return twin_of(bytes);
}

void GuardedBlock::take_off(const Access& copy, bool has_values, Moment moment) {
  const auto [entry, is_new] = flights_.insert_or_assign(
      {.bytes = copy.bytes, .download = copy.writes(), .stream = moment.actor, .has_values = has_values}, moment.time);
  if (is_new) {
    count(entry->first, 1);
    cover(entry->first);
    longest_flight_ = std::max(longest_flight_, copy.bytes.end() - copy.bytes.begin());
  }
  settle();
}

void GuardedBlock::land(const Clock& finished) {
  const size_t landed = std::erase_if(flights_, [&](const auto& entry) {
    const auto& [flight, time] = entry;
    if (!finished.includes({.actor = flight.stream, .time = time})) {
      return false;
    }
    deliver(flight);
    count(flight, -1);
    return true;
  });
  if (landed != 0) {
    in_flight_ = downloading_ = {};
    std::ranges::for_each(flights_ | std::views::keys, [this](const Flight& flight) { cover(flight); });
  }
  longest_flight_ = idle() ? 0 : longest_flight_;
  settle();
}

void GuardedBlock::admit(const Access& access) {
  for (const auto& [flight, time] : flights_near(access.bytes)) {
    if ((access.writes() || flight.download) && flight.bytes.intersects(access.bytes)) {
      relax(pages_of(flight.bytes), kOpen);
      deliver(flight);
    }
  }
  relax(pages_of(access.bytes), access.writes() ? kOpen : kReadable);
}

void GuardedBlock::settle() {
  protect_each(std::exchange(unsettled_, {.first = SIZE_MAX, .end = 0}),
               [this](size_t page) { return level_for(page); });
}

GuardedBlock::Level GuardedBlock::level_for(size_t page) const {
  const uintptr_t begin = begin_ + (page * page_size());
  const uintptr_t end = std::min(begin + page_size(), begin_ + used_);
  if (pages_[page].downloads != 0 && downloading_.around(begin, end) != nullptr) {
    return kClosed;
  }
  return in_flight_.around(begin, end) != nullptr ? kReadable : kOpen;
}

// Short runs with gaps between them cannot fill a page.
void GuardedBlock::cover(const Flight& flight) {
  if (flight.bytes.dense() || flight.bytes.run_bytes() >= page_size()) {
    const auto any = [](const Run& /*neighbour*/) { return true; };
    flight.bytes.for_each_run([&](uintptr_t begin, size_t size) {
      in_flight_.insert_joined({.begin = begin, .end = begin + size}, any);
      if (flight.download) {
        downloading_.insert_joined({.begin = begin, .end = begin + size}, any);
      }
    });
  }
}

GuardedBlock::Pages GuardedBlock::pages_of(const Footprint& bytes) const {
  return {.first = page_of(bytes.begin()), .end = std::min(page_of(bytes.end() - 1) + 1, pages_.size())};
}

void GuardedBlock::count(const Flight& flight, int change) {
  const Pages pages = pages_of(flight.bytes);
  for (size_t page = pages.first; page < pages.end; ++page) {
    pages_[page].downloads += flight.download ? change : 0;
  }
  unsettle(pages);
}

void GuardedBlock::deliver(const Flight& flight) {
  if (flight.download && flight.has_values) {
    relax(pages_of(flight.bytes), kOpen);
    flight.bytes.for_each_run(
        [this](uintptr_t begin, size_t size) { std::memcpy(pointer(begin), pointer(begin + size_), size); });
  }
}

void GuardedBlock::relax(Pages pages, Level level) {
  protect_each(pages, [&](size_t page) { return std::max(pages_[page].level, level); });
  unsettle(pages);
}

void GuardedBlock::unsettle(Pages pages) {
  unsettled_ = {.first = std::min(unsettled_.first, pages.first), .end = std::max(unsettled_.end, pages.end)};
}

template <class Wanted>
void GuardedBlock::protect_each(Pages pages, const Wanted& wanted) {
  for (size_t first = pages.first, end = first; first < pages.end; first = end) {
    const Level level = wanted(first);
    while (end < pages.end && wanted(end) == level) {
      ++end;
    }
    protect({.first = first, .end = end}, level);
  }
}

[[gnu::noinline]] void GuardedBlock::protect(Pages pages, Level level) {
  static constexpr std::array kFlags{PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  const auto changed = std::span(pages_).subspan(pages.first, pages.end - pages.first);
  if (std::ranges::all_of(changed, [level](const Page& page) { return page.level == level; })) {
    return;
  }
  const int64_t added = edges_added(pages, level);
  if (added > 0 && g_edges + added > kMostEdges && level != kOpen) {
    note_limit("raw accesses to pinned memory: over 8,000 separate ranges of it were in flight");
    protect(pages, kOpen);
  } else if (mprotect(pointer(begin_ + (pages.first * page_size())), changed.size() * page_size(), kFlags.at(level)) ==
             0) {
    std::ranges::for_each(changed, [level](Page& page) { page.level = level; });
    g_edges += added;
  } else if (changed.size() != pages_.size()) {
    protect(all(), kOpen);  // The process has too many mappings. This makes fewer.
  }
}

int64_t GuardedBlock::edges_added(Pages pages, Level level) const {
  const auto level_of = [this](size_t page) { return page < pages_.size() ? pages_[page].level : kOpen; };
  int64_t added = (level_of(pages.first - 1) != level ? 1 : 0) + (level_of(pages.end) != level ? 1 : 0);
  for (size_t page = pages.first; page <= pages.end; ++page) {
    added -= level_of(page - 1) != level_of(page) ? 1 : 0;
  }
  return added;
}

}  // namespace keel::sanitizer
