#pragma once

#include "runtime/clock.h"
#include "runtime/fixed.h"

// The clocks that pass between ranks, as they lie in shared memory.
namespace keel::sanitizer {

// A clock that includes this follows something that cannot be known, such as a wait that failed. Nothing is checked
// against it, which can hide a race but never invents one.
inline constexpr Moment kUnknown{.actor = {.device = -1, .stream = -1, .process = -1}, .time = 1};

class StoredClock {
 public:
  void store(const Clock& clock);
  void add_to(Clock& clock) const;
  void join(Clock other);
  void join(const StoredClock& other);

 private:
  FixedList<Moment, 168> moments_;  // With this many it fits a page.
};

// A process's recent posts to the others: for each signal, send or collective, what was ordered before it.
class ClockLog {
 public:
  // The `number`-th thing to be sent on a channel.
  struct Key {
    auto operator<=>(const Key&) const = default;

    uint64_t channel;
    uint64_t number;
  };

  void post(Key key, const Clock& clock);

  // Joins the post to the clock. Without that very one, it joins whatever may stand for it, and returns false.
  bool read(Key key, Clock& clock) const;
  bool has_forgotten() const { return count_ > kKept; }

 private:
  static constexpr size_t kKept = 1024;

  uint64_t count_;
  std::array<Key, kKept> keys_;
  std::array<StoredClock, kKept> clocks_;
  StoredClock forgotten_;  // This joins all the earlier posts.
};

}  // namespace keel::sanitizer
