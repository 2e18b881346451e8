#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "memory/replay.h"
#include "runtime/place.h"

namespace keel::memory {

// Follows one device's allocations, to tell afterwards what held the peak and what would have been enough. Any thread
// may call it.
class Census {
 public:
  enum Use : uint8_t { kParameters, kGradients, kOptimizerState, kActivations, kTemporaries, kEstimates };

  // What the calling thread is doing. A block from backward or from an optimizer's step is a gradient or state if it
  // outlives that, and otherwise a temporary.
  enum class Phase : uint8_t { kForward, kBackward, kStep };

  struct Request {
    size_t bytes;
    int stream;
    PoolId pool;
    const Place* place;
  };

  struct Entry {
    size_t size;
    const Place* place;
    Use use;
    Phase born_in;
    bool is_sure;  // Otherwise its free may yet make it a temporary.
    int64_t serial;
  };

  struct Failure {
    Request request;
    size_t count;  // Of all so far.
  };

  struct Level {
    size_t allocated;
    size_t reserved;
  };

  struct Summary {
    std::vector<Entry> held;  // At the last failure, or without one at the peak.
    std::optional<Failure> failure;
    std::vector<replay::Step> steps;  // Up to and with that failure. Empty if there were too many.
    std::vector<Level> timeline;      // The highest of equally many events each.
    size_t events;
    Level peak;
  };

  // `use` is given where the caller knows it.
  void note_allocation(const Block& block, const Request& request, Phase phase, std::optional<Use> use,
                       size_t reserved);
  void note_free(uintptr_t address, Phase phase);
  void note_failure(const Request& request);
  void note_empty_cache(size_t reserved);

  // Does nothing unless a live block starts there.
  void label(uintptr_t address, Use use);

  Summary summary() const;

 private:
  void note(const replay::Step& step);
  void mark_moment();

  mutable std::mutex mutex_;
  std::unordered_map<uintptr_t, Entry> live_;
  int64_t allocations_ = 0;
  Level now_{};
  Level peak_{};

  int64_t moment_ = 0;              // The allocations before the peak or the failure.
  std::vector<Entry> freed_since_;  // Those among them that were live then.
  std::optional<Failure> failure_;
  size_t steps_to_failure_ = 0;

  std::vector<replay::Step> steps_;
  size_t events_ = 0;
  size_t events_per_level_ = 1;
  std::vector<Level> timeline_;
};

}  // namespace keel::memory
