#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>

#include "sanitizer/shadow.h"

namespace keel::sanitizer {

// Finds races by happens-before. It is told what the program asks for, in the program's order, and knows nothing of
// what has really run or where the allocator puts blocks. So its reports do not depend on timing. It does not lock.
class Checker {
 public:
  explicit Checker(std::function<void(const Report&)> found) : found_(std::move(found)) {}

  // Returns a checker with the same allocations and no history, for work that is only being recorded.
  Checker for_a_capture() const;

  // Returns all that is ordered before the stream's next launch.
  const Clock& clock_of(Actor actor) { return actor.is_host() ? host_ : streams_[actor].clock; }
  Clock clock_of_device(int device) const;
  void order_after(Actor actor, const Clock& clock) { (actor.is_host() ? host_ : streams_[actor].clock).join(clock); }

  void allocate(uintptr_t address, const Allocation& allocation);
  void record_stream(uintptr_t address, Actor stream);
  void erase_stream(uintptr_t address, Actor stream);
  void free(uintptr_t address);

  // For each access on those sides and each other stream, this reports the latest access that it races with. Memory
  // that was not allocated here is ignored. `exact` is for the bounded accesses, whose races wait for decide().
  Moment launch(Actor actor, std::string_view op, const SourceLocation* place, std::span<const Access> accesses,
                Access::Side sides = Access::kBothSides, const std::shared_ptr<ExactAccesses>& exact = nullptr);

  // This judges the bounded accesses whose work has run, by the clocks that they had at their launches.
  void decide();

  // The host's accesses come before every later launch, so they are checked but not kept.
  void check_host(std::string_view op, const SourceLocation* place, const Access& access);
  bool host_would_race(const Access& access);

 private:
  // The last use, by one stream, of memory that has been freed.
  struct Remains {
    Use use;
    Allocation allocation;
    uint64_t serial;  // This numbers the last allocation before the free.
  };

  struct Live {
    Allocation allocation;
    uint64_t serial;
    std::optional<Remains> predecessor;  // This was its stream's `own` when it was made.
    std::vector<Shadow> shadows;
    std::vector<Actor> recorded;
  };

  // Any allocation on a stream may get any memory that was freed on it.
  struct Stream {
    Clock clock;
    std::optional<Remains> own;   // This is the stream's latest use of such memory.
    std::deque<Remains> foreign;  // No record_stream covered these uses by other streams. The earliest free is first.
  };

  // It becomes a report if the two really conflict.
  struct Undecided {
    Report report;
    Touch first;
    Touch second;
  };

  Live* find(const Footprint& bytes);
  bool is_ordered(Moment moment, const Clock& clock) const { return clock.includes(moment) || host_.includes(moment); }
  void check_races(const Live& live, const Touch& touch, const Clock& clock);
  void check_reuse(Live& live, const Touch& write, Stream& stream);
  bool judge(const Report& report, const Touch& first, const Touch& second);
  void add_touch(Live& live, Touch touch, Stream& stream);
  void keep_remains(const Live& live);
  Stream& stream_of(Actor actor);

  std::function<void(const Report&)> found_;
  Clock host_;
  std::map<Actor, Stream> streams_;
  using Allocations = std::map<uintptr_t, Live, std::greater<>>;
  Allocations live_;
  std::vector<Allocations::node_type> spare_;  // Most tensors die young, so their records are used again.
  std::pair<const Actor, Stream>* last_stream_ = nullptr;
  uint64_t serial_ = 0;

  // Each waits under one of its touches that is not known yet.
  std::map<std::shared_ptr<const ExactAccesses>, std::vector<Undecided>> undecided_;
  size_t undecided_count_ = 0;
};

}  // namespace keel::sanitizer
