#pragma once

#include <map>
#include <vector>

#include "commands/access.h"
#include "runtime/clock.h"
#include "runtime/range_map.h"

namespace keel::sanitizer {

// A pinned block whose pages are protected while copies are in flight, so that the host's raw accesses fault. A
// system call does not fault but fails, so a page is protected only if every such access to it would be a race.
//
// Streams cannot use protected pages either, so they copy from and to a twin that follows the block. The block holds
// the truth, except for the bytes of downloads in flight. Those are brought over when the host is ordered after them.
class GuardedBlock {
 public:
  static size_t page_size();

  // `begin` is page-aligned, and the twin starts on the page after the block's last.
  GuardedBlock(uintptr_t begin, size_t size);
  GuardedBlock(const GuardedBlock&) = delete;
  GuardedBlock& operator=(const GuardedBlock&) = delete;
  ~GuardedBlock() { protect(all(), kOpen); }

  bool contains(uintptr_t address) const { return address - begin_ < size_; }
  bool idle() const { return flights_.empty(); }

  // Before a copy is queued: brings the twin up to date, and returns its address for these bytes.
  void* stage(const Footprint& bytes);

  void* twin_of(const Footprint& bytes) const { return std::bit_cast<void*>(bytes.begin() + size_); }

  // This is called once the copy is queued. A download without values brings nothing.
  void take_off(const Access& copy, bool has_values, Moment moment);

  void land(const Clock& finished);

  // Lets the host make an access, until the next settle(). If it races, it sees what has arrived so far.
  void admit(const Access& access);
  void settle();

  // A fault on a page that can be read must be a write.
  bool readable(uintptr_t address) const { return pages_[page_of(address)].level != kClosed; }

 private:
  enum Level : uint8_t { kClosed, kReadable, kOpen };

  struct Page {
    uint32_t downloads = 0;
    Level level = kOpen;
  };

  struct Pages {
    size_t first;
    size_t end;
  };

  struct Flight {
    Footprint bytes;
    bool download;
    Actor stream;
    bool has_values = true;

    auto operator<=>(const Flight&) const = default;
  };

  struct Run {
    uintptr_t begin;
    uintptr_t end;
  };

  Level level_for(size_t page) const;
  void cover(const Flight& flight);
  size_t page_of(uintptr_t address) const { return (address - begin_) / page_size(); }
  Pages all() const { return {.first = 0, .end = pages_.size()}; }
  Pages pages_of(const Footprint& bytes) const;
  auto flights_near(const Footprint& bytes) const;
  void count(const Flight& flight, int change);
  void deliver(const Flight& flight);
  void relax(Pages pages, Level level);
  void unsettle(Pages pages);
  void protect(Pages pages, Level level);
  int64_t edges_added(Pages pages, Level level) const;

  template <class Wanted>
  void protect_each(Pages pages, const Wanted& wanted);

  const uintptr_t begin_;
  const size_t used_;  // The program asked for this many bytes.
  const size_t size_;  // It is a number of whole pages.
  std::vector<Page> pages_;
  Pages unsettled_{.first = SIZE_MAX, .end = 0};
  size_t longest_flight_ = 0;
  std::map<Flight, uint64_t> flights_;  // Each has the time of the latest such copy.
  RangeMap<Run> in_flight_;
  RangeMap<Run> downloading_;
};

}  // namespace keel::sanitizer
