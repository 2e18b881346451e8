#pragma once

#include <optional>
#include <vector>

#include "runtime/footprint.h"
#include "runtime/range_map.h"
#include "sanitizer/report.h"

namespace keel::sanitizer {

// The device bytes that nothing has written, each with the allocation that it was fresh from. Where being exact would
// cost too much, bytes count as written, so a doubt never becomes a report.
class Unwritten {
 public:
  struct Run {
    uintptr_t begin;
    uintptr_t end;
    Allocation origin;
  };

  bool none() const { return runs_.size() == 0; }

  void add(const Footprint& bytes, const Allocation& origin);

  // Call this when the bytes have been written or freed.
  void remove(const Footprint& bytes);

  // Returns the origin of the first unwritten byte.
  std::optional<Allocation> find(const Footprint& bytes) const;

  // Returns true if all that it spans is unwritten, and of one origin.
  bool covers(const Footprint& bytes) const;

  // Returns the unwritten runs in order, cut to the range.
  std::vector<Run> between(uintptr_t begin, uintptr_t end) const;

  // This follows a copy of bytes as they lie.
  void copy(uintptr_t to, uintptr_t from, size_t bytes);

 private:
  RangeMap<Run> runs_;
};

}  // namespace keel::sanitizer
