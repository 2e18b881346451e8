#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "queue.h"

namespace keel::host {

// A mark in a queue. Without timing, recording one queues nothing.
class Event {
 public:
  explicit Event(bool timing) : timing_(timing) {}

  // Returns false if the queue was full.
  [[nodiscard]] bool record(Queue& queue) {
    // Each record gets a new slot, since an earlier one may still be waiting to be written.
    const auto time = timing_ ? std::make_shared<Clock::time_point>() : nullptr;
    if (time && !queue.push_owned([time] { *time = Clock::now(); })) {
      return false;
    }
    const std::scoped_lock lock(mutex_);
    mark_ = queue.mark();
    time_ = time;
    return true;
  }

  Mark mark() const {
    const std::scoped_lock lock(mutex_);
    return mark_;
  }

  bool reached() const {
    const std::scoped_lock lock(mutex_);
    return mark_.reached();
  }

  bool timed() const {
    const std::scoped_lock lock(mutex_);
    return time_ != nullptr;
  }

  // Returns when the queue reached the event, if it has.
  std::optional<Clock::time_point> time() const {
    const std::scoped_lock lock(mutex_);
    return time_ && mark_.reached() ? std::optional(*time_) : std::nullopt;
  }

 private:
  const bool timing_;
  mutable std::mutex mutex_;
  Mark mark_;
  std::shared_ptr<Clock::time_point> time_;
};

}  // namespace keel::host
