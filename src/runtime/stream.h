#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "runtime/clock.h"
#include "runtime/driver.h"
#include "runtime/error.h"
#include "runtime/mutex.h"
#include "runtime/wait.h"
#include "runtime/words.h"

namespace keel {

class Capture;
class Device;
class Event;

// A driver's stream, and the first error of the work that ran on it.
class Stream {
 public:
  Stream(Device& device, int id, int priority);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device& device() const { return device_; }
  int id() const { return actor_.stream; }
  Actor actor() const { return actor_; }
  KeelStream* handle() const { return handle_; }

  // Returns the vendor's stream, and makes its device current on the thread. The driver must have stream_native.
  void* native() const;

  // While a stream is capturing a graph, its launches go there and it refuses other work.
  Capture* capture() const { return capture_.load(std::memory_order_acquire); }
  void set_capture(Capture* capture) { capture_.store(capture, std::memory_order_release); }

  // These queue work, and wait only while the queue is full.
  void call(KeelCallback callback, const void* payload, size_t size) {
    enqueue([&] { return driver_.stream_call(handle_, callback, payload, size); }, "stream_call");
  }
  void call(std::function<void()> task);  // It must not throw, and is destroyed on the driver's thread.
  void copy(void* to, const void* from, size_t size, KeelCopyKind kind);
  void record(Event& event);
  void wait(const Event& event);
  void wait(Stream& other);

  // Does the same for any function of the driver's that queues.
  template <class Push>
  void enqueue(Push push, const char* function) {
    if (capture() != nullptr) [[unlikely]] {
      throw Error(g_words.runtime,
                  " error: operation not permitted when stream is capturing: this work cannot be captured");
    }
    if (!driver_.ready(push(), function)) [[unlikely]] {
      wait_until([&] { return driver_.ready(push(), function); });
    }
  }

  // Returns false if the queue is full.
  bool try_record(Event& event);

  bool idle() const { return driver_.ready(driver_.stream_query(handle_), "stream_query"); }

  // Waits for Keel's own reasons. It raises no error, since the program did not ask for it.
  void drain();

  // Waits because the program asked, and raises the stream's error.
  void synchronize();

  // Work on the stream calls this. Only the first error is kept, or the first that is fatal to the device.
  void fail(std::exception_ptr error, bool fatal = false) noexcept;

  bool has_failed();

  // Throws, once, the error of this stream or of one that it has waited for and whose results it may have used.
  void raise_error();

  // The lock is held while a CPU kernel runs for this stream, so that one run by a caller never overlaps one run by the
  // driver. Each turn counts as a sign of life.
  std::unique_lock<Mutex> take_turn() {
    std::unique_lock turn(turn_mutex_);
    turns_.store(turns() + 1, std::memory_order_relaxed);
    return turn;
  }
  uint64_t turns() const { return turns_.load(std::memory_order_relaxed); }

  // From this call on, every stream tells when an event is holding it up. That takes two callbacks for each wait.
  static void show_holds();
  bool is_held() const { return is_held_; }
  uint64_t holds() const { return holds_; }

 private:
  void note_hold(bool is_held);

  Device& device_;
  const Driver& driver_;
  const Actor actor_;
  KeelStream* handle_ = nullptr;
  std::atomic<Capture*> capture_{nullptr};

  std::mutex error_mutex_;
  std::exception_ptr error_;
  bool error_is_fatal_ = false;
  std::vector<Stream*> sources_;  // This stream has waited for these.

  // The worker writes these for every kernel, so they get a cache line of their own.
  alignas(64) Mutex turn_mutex_;
  std::atomic<uint64_t> turns_{0};
  std::atomic<uint64_t> holds_{0};
  std::atomic<bool> is_held_{false};
};

}  // namespace keel
