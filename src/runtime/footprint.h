#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/fixed.h"

namespace keel {

// The exact bytes of a strided tensor: equal runs, repeated along some steps.
class Footprint {
 public:
  struct Step {
    int64_t stride;  // The stride counts bytes.
    int64_t last;    // This is the highest multiple of the stride.

    auto operator<=>(const Step&) const = default;
  };

  // A footprint without pointers, for memory that processes share.
  struct Flat {
    uintptr_t begin;
    size_t run;
    FixedList<Step, 6> steps;
  };

  explicit Footprint(const Flat& flat);
  Footprint(uintptr_t begin, size_t bytes) : begin_(begin), end_(begin + bytes), run_(bytes) {}
  Footprint(const void* begin, size_t bytes) : Footprint(reinterpret_cast<uintptr_t>(begin), bytes) {}

  // Strides count items, and are not negative.
  Footprint(const void* begin, size_t item_size, std::span<const int64_t> sizes, std::span<const int64_t> strides);

  uintptr_t begin() const { return begin_; }
  uintptr_t end() const { return end_; }
  bool empty() const { return run_ == 0; }
  bool dense() const { return steps_.empty(); }

  bool intersects(const Footprint& other) const;

  // It may miss that one strided footprint is part of another.
  bool covers(const Footprint& other) const {
    return dense() ? begin_ <= other.begin_ && other.end_ <= end_ : *this == other;
  }

  // Grows to hold the other too. Columns of one matrix stay columns, and anything else becomes one run.
  void include(const Footprint& other);

  size_t run_bytes() const { return run_; }

  size_t run_count() const {
    size_t count = 1;
    for (const Step& step : steps_) {
      count *= step.last + 1;
    }
    return count;
  }

  // Takes out the step with the most runs, among those up to this stride, and gives the rest and that step. If there is
  // none, the step has only one run.
  std::pair<Footprint, Step> without_longest_step(int64_t largest_stride) const;

  // Calls visit(address, bytes).
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    visit_runs(begin_, steps_.size(), visit);
  }

  // The result counts from `origin`. It keeps only a part of a footprint with too many steps.
  Flat flatten(uintptr_t origin) const;

  auto operator<=>(const Footprint&) const = default;

 private:
  class Search;

  template <class Visit>
  void visit_runs(uintptr_t address, size_t depth, const Visit& visit) const {
    if (depth == 0) {
      visit(address, run_);
      return;
    }
    for (int64_t index = 0; index <= steps_[depth - 1].last; ++index) {
      visit_runs(address + (index * steps_[depth - 1].stride), depth - 1, visit);
    }
  }

  uintptr_t begin_;
  uintptr_t end_;
  size_t run_;
  std::vector<Step> steps_;  // They are in order of rising stride. Every stride is longer than the run.
};

}  // namespace keel
