#pragma once

#include <memory>
#include <thread>

#include "device.h"

struct KeelStream {
  explicit KeelStream(KeelDevice* device);
  KeelStream(const KeelStream&) = delete;
  KeelStream& operator=(const KeelStream&) = delete;
  ~KeelStream();

  bool idle() const;
  void call(void (*function)(void*), void* argument);

  KeelDevice* const device;
  void* handle = nullptr;

 private:
  // Older releases run callbacks on a thread that the caller supplies.
  std::once_flag subscribed_;
  std::jthread reporter_;
};

// ACL does not promise that recording an event again, or destroying it, leaves earlier waits alone. So each record gets
// an event of its own, which is kept until it has finished.
struct KeelEvent {
  using Record = std::shared_ptr<void>;

  KeelEvent(KeelDevice* device, bool timing) : device(device), timing_(timing) {}

  void record(KeelStream& stream);

  // Returns null if the event was never recorded.
  Record latest() const;
  bool finished() const;

  // Makes a stream of another device wait. Returns false if this release of ACL has no event for that.
  bool hold_elsewhere(KeelStream& stream) const;

  KeelDevice* const device;

 private:
  const bool timing_;
  mutable std::mutex mutex_;
  Record latest_;
};
