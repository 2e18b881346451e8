#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace keel {

// A stream, or the host, whose threads count as one.
struct Actor {
  static constexpr Actor host() { return {.device = -1, .stream = 0}; }
  // This actor owns the memory that no stream reuses, because freeing it waits for the device.
  static constexpr Actor whole_device(int device) { return {.device = device, .stream = -1}; }
  bool is_host() const { return device < 0; }

  auto operator<=>(const Actor&) const = default;

  int device;
  int stream;
  int process = 0;  // It is set only in the clocks that pass between ranks.
};

// One launch: the `time`-th on its stream.
struct Moment {
  Actor actor;
  uint64_t time;
};

// A vector clock: for each stream, the last launch that is known to have finished.
class Clock {
 public:
  bool includes(Moment moment) const {
    const auto found = std::ranges::find(latest_, moment.actor, &Moment::actor);
    return found != latest_.end() && moment.time <= found->time;
  }

  const std::vector<Moment>& moments() const { return latest_; }

  Moment tick(Actor actor) { return {.actor = actor, .time = ++time_of(actor)}; }

  void join(Moment moment) {
    uint64_t& own = time_of(moment.actor);
    own = std::max(own, moment.time);
  }

  void join(const Clock& other) {
    for (const Moment moment : other.latest_) {
      join(moment);
    }
  }

 private:
  uint64_t& time_of(Actor actor) {
    const auto found = std::ranges::find(latest_, actor, &Moment::actor);
    return (found != latest_.end() ? *found : latest_.emplace_back(Moment{.actor = actor, .time = 0})).time;
  }

  std::vector<Moment> latest_;  // Programs use few streams.
};

}  // namespace keel
