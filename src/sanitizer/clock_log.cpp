#include "sanitizer/clock_log.h"

#include "sanitizer/limits.h"

namespace keel::sanitizer {

void StoredClock::store(const Clock& clock) {
  moments_.clear();
  for (const Moment moment : clock.moments()) {
    if (moments_.full()) {
      note_limit("races between ranks: they have over 168 streams in all");
      *moments_.begin() = kUnknown;
      return;
    }
    moments_.push_back(moment);
  }
}

void StoredClock::add_to(Clock& clock) const {
  for (const Moment moment : moments_) {
    clock.join(moment);
  }
}

void StoredClock::join(Clock other) {
  add_to(other);
  store(other);
}

void StoredClock::join(const StoredClock& other) {
  Clock clock;
  other.add_to(clock);
  join(std::move(clock));
}

void ClockLog::post(Key key, const Clock& clock) {
  const size_t slot = count_++ % kKept;
  forgotten_.join(clocks_[slot]);
  keys_[slot] = key;
  clocks_[slot].store(clock);
}

bool ClockLog::read(Key key, Clock& clock) const {
  if (const auto* found = std::ranges::find(keys_, key); found != keys_.end()) {
    clocks_[found - keys_.begin()].add_to(clock);
    return true;
  }
  forgotten_.add_to(clock);
  for (size_t slot = 0; slot < kKept; ++slot) {
    if (keys_[slot].channel == key.channel) {
      clocks_[slot].add_to(clock);
    }
  }
  return false;
}

}  // namespace keel::sanitizer
