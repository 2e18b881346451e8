#pragma once

#include <keel/driver.h>

#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>

#include "progress.h"

namespace keel::host {

// A point in a queue. It is reached once everything queued before it has run, and may outlive the queue.
struct Mark {
  std::shared_ptr<Progress> finished;
  uint64_t position = 0;

  bool reached() const { return !finished || finished->reached(position); }
  bool wait(Clock::duration timeout) const { return !finished || finished->wait(position, timeout); }
};

// A bounded queue of callbacks that any thread may push to, and the worker thread that runs them in order.
//
// Entries lie in a ring with their payloads, so pushing allocates nothing. Positions count bytes and never wrap.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  // Returns false if the queue stayed full for a few milliseconds; nothing was queued then.
  [[nodiscard]] bool push(KeelCallback callback, const void* payload, size_t size);

  template <class Task>
    requires std::is_trivially_copyable_v<Task>
  [[nodiscard]] bool push(const Task& task) {
    return push([](const void* payload) { (*static_cast<const Task*>(payload))(); }, &task, sizeof(Task));
  }

  // Pushes a task that owns something. The worker destroys it.
  template <class Task>
  [[nodiscard]] bool push_owned(Task task) {
    auto owned = std::make_unique<Task>(std::move(task));
    if (!push([task = owned.get()] { (*std::unique_ptr<Task>(task))(); })) {
      return false;
    }
    owned.release();  // NOLINT(bugprone-unused-return-value): the worker owns it now.
    return true;
  }

  Mark mark() const { return {.finished = finished_, .position = queued_.value()}; }
  bool idle() const { return finished_->reached(queued_.value()); }
  bool contains(const Mark& mark) const { return mark.finished == finished_; }

 private:
  struct Entry {
    KeelCallback callback;  // It is null in the padding that keeps an entry from wrapping around the ring's end.
    size_t length;          // This includes the payload that follows.
  };

  static constexpr size_t kRingSize = size_t{1} << 20;
  static constexpr size_t kLargestPayload = kRingSize / 8;

  bool push_large(KeelCallback callback, const void* payload, size_t size);
  bool has_room(size_t length);
  Entry* entry_at(uint64_t position) const;
  void start();
  void work();

  struct alignas(kCacheLine) Ring {
    std::byte bytes[kRingSize];  // NOLINT(modernize-avoid-c-arrays): left uninitialised, so untouched until used.
  };

  // These are written once, and read by both sides.
  std::unique_ptr<Ring> ring_;
  std::shared_ptr<Progress> finished_ = std::make_shared<Progress>();
  std::thread worker_;
  bool stopping_ = false;  // Only the worker uses this.

  // The pushing side's members lie on cache lines that the worker does not read.
  alignas(kCacheLine) std::mutex push_mutex_;
  uint64_t head_ = 0;
  uint64_t limit_ = kRingSize;  // The ring is known to have room for head_ to go this far.

  Progress queued_;
};

}  // namespace keel::host
