#pragma once

#include <cstdint>
#include <map>
#include <ranges>

namespace keel {

// Ranges of addresses that do not overlap. A Run has a `begin`, an `end` and whatever else its user keeps.
template <class Run>
class RangeMap {
 public:
  size_t size() const { return runs_.size(); }

  // Returns the runs that reach into the range, in order and whole.
  auto between(uintptr_t begin, uintptr_t end) const {
    return std::ranges::subrange(runs_.upper_bound(begin), runs_.end()) | std::views::values |
           std::views::take_while([=](const Run& run) { return begin < end && run.begin < end; });
  }

  // Returns the run that holds all of the range, or null.
  const Run* around(uintptr_t begin, uintptr_t end) const {
    const auto first = runs_.upper_bound(begin);
    return first != runs_.end() && first->second.begin <= begin && end <= first->second.end ? &first->second : nullptr;
  }

  void insert(const Run& run) {
    erase(run.begin, run.end);
    runs_.emplace(run.end, run);
  }

  // This makes one run of it and the neighbours that `is_alike` accepts.
  template <class IsAlike>
  void insert_joined(Run run, const IsAlike& is_alike) {
    if (const Run* left = around(run.begin - 1, run.begin); left != nullptr && is_alike(*left)) {
      run.begin = left->begin;
    }
    if (const Run* right = around(run.end, run.end + 1); right != nullptr && is_alike(*right)) {
      run.end = right->end;
    }
    insert(run);
  }

  void erase(uintptr_t begin, uintptr_t end) {
    auto next = runs_.upper_bound(begin);
    if (next != runs_.end() && next->second.begin < begin) {
      runs_.emplace_hint(next, begin, next->second)->second.end = begin;
    }
    while (next != runs_.end() && next->second.end <= end) {
      next = runs_.erase(next);
    }
    if (next != runs_.end()) {
      next->second.begin = std::max(next->second.begin, end);
    }
  }

 private:
  std::map<uintptr_t, Run> runs_;  // The key is a run's end.
};

}  // namespace keel
