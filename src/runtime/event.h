#pragma once

#include <atomic>

#include "runtime/driver.h"

namespace keel {

class Device;
class Stream;

// A driver's event. Stream::record() records it.
class Event {
 public:
  Event(Device& device, bool timing);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  Device& device() const { return device_; }

  bool finished() const { return driver_.ready(driver_.event_query(handle_), "event_query"); }

  // Waits for one slice at most.
  bool wait_briefly() const;

  void wait() const;

  // Raises the error of the stream that the event was recorded on.
  void raise_error() const;

  double milliseconds_until(const Event& end) const;

 private:
  friend class Stream;

  Device& device_;
  const Driver& driver_;
  KeelEvent* handle_ = nullptr;
  std::atomic<Stream*> stream_{nullptr};  // The event was last recorded on this stream.
};

}  // namespace keel
