#include "runtime/footprint.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace keel {

// Whether multiples of some strides can add up to a number in a range. It tries the longest stride first, and only
// the multiples from which the others can still reach the range, which for ordinary views are one or two.
class Footprint::Search {
 public:
  explicit Search(std::vector<Step> steps) {
    std::ranges::sort(steps);
    for (const Step& step : steps) {
      if (step.stride != levels_.back().step.stride) {
        const Level& inner = levels_.back();
        levels_.push_back({.step = {.stride = step.stride, .last = 0},
                           .reach = inner.reach,
                           .divisor = std::gcd(inner.divisor, step.stride)});
      }
      levels_.back().step.last += step.last;
      levels_.back().reach += step.last * step.stride;
    }
  }

  bool reaches(int64_t low, int64_t high) const { return reaches(levels_.size() - 1, low, high); }

 private:
  struct Level {
    Step step;
    int64_t reach;    // This is the greatest sum of this level and those below it.
    int64_t divisor;  // This divides all their sums.
  };

  bool reaches(size_t depth, int64_t low, int64_t high) const {
    if (depth == 0 || high < 0) {
      return low <= 0 && high >= 0;
    }
    const Level& level = levels_[depth];
    if (high / level.divisor * level.divisor < low) {
      return false;
    }
    const auto [stride, last] = level.step;
    const int64_t least = std::max<int64_t>(low - levels_[depth - 1].reach, 0);
    for (int64_t count = (least + stride - 1) / stride; count <= std::min(last, high / stride); ++count) {
      if (reaches(depth - 1, low - (count * stride), high - (count * stride))) {
        return true;
      }
    }
    return false;
  }

  std::vector<Level> levels_{Level{}};
};

Footprint::Footprint(const void* begin, size_t item_size, std::span<const int64_t> sizes,
                     std::span<const int64_t> strides)
    : Footprint(begin, std::ranges::count(sizes, 0) == 0 ? item_size : 0) {
  for (size_t dim = 0; dim < sizes.size() && !empty(); ++dim) {
    if (sizes[dim] > 1) {
      steps_.push_back({.stride = strides[dim] * static_cast<int64_t>(item_size), .last = sizes[dim] - 1});
      end_ += steps_.back().stride * steps_.back().last;
    }
  }
  std::ranges::sort(steps_);
  auto step = steps_.begin();
  for (; step != steps_.end() && std::cmp_less_equal(step->stride, run_); ++step) {
    run_ += step->stride * step->last;
  }
  steps_ = std::vector(step, steps_.end());
}

Footprint::Footprint(const Flat& flat) : Footprint(flat.begin, flat.run) {
  for (const Step& step : flat.steps) {
    steps_.push_back(step);
    end_ += step.stride * step.last;
  }
}

Footprint::Flat Footprint::flatten(uintptr_t origin) const {
  Flat flat{.begin = begin_ - origin, .run = run_, .steps = {}};
  for (auto step = steps_.begin(); step != steps_.end() && !flat.steps.full(); ++step) {
    flat.steps.push_back(*step);
  }
  return flat;
}

std::pair<Footprint, Footprint::Step> Footprint::without_longest_step(int64_t largest_stride) const {
  Footprint rest = *this;
  rest.steps_.clear();
  for (const Step& step : steps_) {
    // A step that starts where the one before it would go on is part of that one.
    if (Step* inner = rest.dense() ? nullptr : &rest.steps_.back();
        inner != nullptr && inner->stride * (inner->last + 1) == step.stride) {
      inner->last += (inner->last + 1) * step.last;
    } else {
      rest.steps_.push_back(step);
    }
  }
  const auto beyond = std::ranges::upper_bound(rest.steps_, largest_stride, {}, &Step::stride);
  const auto longest = std::ranges::max_element(rest.steps_.begin(), beyond, {}, &Step::last);
  if (longest == beyond) {
    return {*this, {.stride = 0, .last = 0}};
  }
  const Step step = *longest;
  rest.steps_.erase(longest);
  rest.end_ -= step.stride * step.last;
  return {rest, step};
}

void Footprint::include(const Footprint& other) {
  const uintptr_t first_run_end = std::max(begin_ + run_, other.begin_ + other.run_);
  begin_ = std::min(begin_, other.begin_);
  end_ = std::max(end_, other.end_);
  run_ = first_run_end - begin_;
  if (dense() || steps_ != other.steps_ || std::cmp_less_equal(steps_[0].stride, run_)) {
    steps_.clear();
    run_ = end_ - begin_;
  }
}

bool Footprint::intersects(const Footprint& other) const {
  if (std::max(begin_, other.begin_) >= std::min(end_, other.end_)) {
    return false;
  }
  if (dense() && other.dense()) {
    return true;
  }
  if (steps_.size() == 1 && steps_ == other.steps_) {
    const auto& [low, high] = std::minmax(*this, other);
    const uintptr_t phase = (high.begin_ - low.begin_) % steps_[0].stride;
    return phase < low.run_ || std::cmp_greater(phase + high.run_, steps_[0].stride);
  }
  // Stepping forward from this one's first run and back from the other's last, the two must come to overlap.
  std::vector<Step> steps = steps_;
  steps.insert(steps.end(), other.steps_.begin(), other.steps_.end());
  const auto distance = static_cast<int64_t>(other.end_ - begin_);
  return Search(std::move(steps)).reaches(distance - static_cast<int64_t>(run_ + other.run_) + 1, distance - 1);
}

}  // namespace keel
