#include "sanitizer/shadow.h"

#include "sanitizer/limits.h"

namespace keel::sanitizer {
namespace {

// A new touch replaces only ones that are at most this far back in the list.
constexpr ptrdiff_t kReplaceable = 16;

}  // namespace

std::vector<Touch> Touch::parts() const {
  if (exact == nullptr) {
    return {*this};
  }
  std::vector<Touch> found;
  for (const Access& access : *exact->known()) {
    if (access.bytes.intersects(bytes)) {
      found.push_back({.bytes = access.bytes, .use = use});
      found.back().use.written = access.writes();
    }
  }
  return found;
}

bool Touch::conflicts_with(const Touch& other) const {
  const auto begin_of = [](const Touch& touch) { return touch.bytes.begin(); };
  std::vector<Touch> theirs = other.parts();
  std::ranges::sort(theirs, {}, begin_of);
  size_t longest = 0;
  for (const Touch& touch : theirs) {
    longest = std::max(longest, touch.bytes.end() - touch.bytes.begin());
  }
  return std::ranges::any_of(parts(), [&](const Touch& own) {
    const uintptr_t from = own.bytes.begin() - std::min(own.bytes.begin(), longest);
    return std::any_of(std::ranges::lower_bound(theirs, from, {}, begin_of),
                       std::ranges::lower_bound(theirs, own.bytes.end(), {}, begin_of), [&](const Touch& near) {
                         return (own.use.written || near.use.written) && own.bytes.intersects(near.bytes);
                       });
  });
}

void Shadow::add(Touch touch, const Clock& finished) {
  const auto is_replaced = [&](const Touch& earlier) {
    return touch.exact == nullptr && (touch.use.written || !earlier.use.written) && touch.bytes.covers(earlier.bytes);
  };
  recent_.push_back(std::move(latest_));
  const auto is_finished = [&](const Touch& earlier) { return finished.includes(earlier.use.moment); };
  recent_.erase(recent_.begin(), std::ranges::find_if_not(recent_, is_finished));
  if (older_ != nullptr && finished.includes(older_->latest)) {
    older_.reset();
  }
  const auto near = recent_.end() - std::min(kReplaceable, std::ssize(recent_));
  recent_.erase(std::remove_if(near, recent_.end(), is_replaced), recent_.end());

  if (recent_.size() >= longest_list_) {
    shorten_list();
  }
  if (recent_.empty() && older_ == nullptr) {
    hull_ = touch.bytes;
  }
  hull_.include(touch.bytes);
  latest_ = std::move(touch);
}

// A bounded touch stays in the list until its work has run.
void Shadow::shorten_list() {
  const auto kept = std::find_if_not(recent_.begin(), recent_.end() - kReplaceable, std::mem_fn(&Touch::is_known));
  if (older_ != nullptr && older_->size() > kMostPieces) {
    shrink_older();
  }
  older_ = older_ != nullptr ? std::move(older_) : std::make_unique<Older>();
  for (const Touch& touch : std::ranges::subrange(recent_.begin(), kept)) {
    older_->latest = touch.use.moment;
    for (const auto& [bytes, use, exact] : touch.parts()) {
      if (bytes.dense()) {
        older_->dense[use.written ? 1 : 0].insert({.begin = bytes.begin(), .end = bytes.end(), .use = use});
      } else {
        older_->strided.insert_or_assign({bytes, use.written}, use);
      }
    }
  }
  recent_.erase(recent_.begin(), kept);
  longest_list_ = std::max(kShortList, 2 * recent_.size());
}

// A loop over a tensor's rows leaves pieces that adjoin. A merged piece keeps the earliest time, so it invents no race.
void Shadow::shrink_older() {
  note_limit(
      "races with old accesses: a stream touched over 32,768 separate pieces of one tensor, and the host never waited "
      "for it");
  for (RangeMap<Run>& runs : older_->dense) {
    RangeMap<Run> merged;
    for (Run run : runs.between(0, UINTPTR_MAX)) {
      if (const Run* left = merged.around(run.begin - 1, run.begin);
          left != nullptr && left->use.place == run.use.place) {
        run = {.begin = left->begin,
               .end = run.end,
               .use = left->use.moment.time < run.use.moment.time ? left->use : run.use};
      }
      merged.insert(run);
    }
    runs = std::move(merged);
  }
  if (older_->size() > kMostPieces / 2) {
    older_.reset();
  }
}

std::vector<Touch> Shadow::older_conflicts(const Footprint& bytes, bool written,
                                           const std::function<bool(Moment)>& is_ordered) const {
  std::vector<Touch> found;
  const auto consider = [&](const Footprint& touched, const Use& use) {
    if ((written || use.written) && touched.intersects(bytes) && !is_ordered(use.moment)) {
      found.push_back({.bytes = touched, .use = use});
    }
  };
  for (const RangeMap<Run>& runs : std::span(older_->dense).last(written ? 2 : 1)) {
    for (const Run& run : runs.between(bytes.begin(), bytes.end())) {
      consider(Footprint(run.begin, run.end - run.begin), run.use);
    }
  }
  for (const auto& [key, use] : older_->strided) {
    consider(key.first, use);
  }
  std::ranges::sort(found, std::greater(), [](const Touch& touch) { return touch.use.moment.time; });
  return found;
}

}  // namespace keel::sanitizer
