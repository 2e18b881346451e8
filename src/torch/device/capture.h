#pragma once

#include <c10/core/Storage.h>

#include <map>
#include <memory>
#include <mutex>

#include "runtime/stream.h"
#include "sanitizer/checker.h"

namespace keel {

// The streams whose work is going into one graph, and how they have forked and joined. A subclass keeps the work.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // What an event stands for when a capturing stream records it.
  struct Mark {
    // Null once that capture has ended, after which the event stands for nothing.
    std::shared_ptr<Capture> open_capture() const;

    std::weak_ptr<Capture> capture;
    sanitizer::Clock clock;
  };

  Capture(Stream& origin, uint64_t pool) : origin_(origin), pool_(pool) {}
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  virtual ~Capture() = default;

  Stream& origin() const { return origin_; }
  uint64_t pool() const { return pool_; }

  void begin();

  // Frees the streams. Throws if the capture was spoilt, or if a stream has not been joined again.
  void end();
  void abandon() noexcept;

  Mark mark(Stream& stream);

  // A wait for a captured event draws the stream into its capture. Null is for any other event.
  static void wait(Stream& stream, const Mark* mark);

  // Throws, and spoils the capture, if the stream is in one.
  static void forbid(const Stream& stream, std::string_view what) {
    if (Capture* capture = stream.capture()) [[unlikely]] {
      capture->refuse(what);
    }
  }
  [[noreturn]] void refuse(std::string_view what);

  virtual void add_copy(Stream& stream, void* to, const void* from, size_t bytes, KeelCopyKind kind) = 0;

  // For the sanitizer to check at each replay.
  virtual void add_accesses(std::string_view op, std::span<const sanitizer::Operand> operands) = 0;

  // Pinned memory has no private pool, so the graph holds on to what it copies to and from.
  virtual void keep(c10::Storage storage) = 0;

 protected:
  // Counts a step on the stream. The lock puts the steps of all threads in one order.
  std::unique_lock<std::mutex> step(Stream& stream);

  std::mutex mutex_;

 private:
  Stream& origin_;
  const uint64_t pool_;
  std::map<Stream*, sanitizer::Clock> streams_;  // Empty once it has ended.
  std::map<Stream*, sanitizer::Moment> last_steps_;
  std::string spoilt_by_;
};

// Queues a copy, or adds it to the stream's graph.
void queue_bytes(Stream& stream, void* to, const void* from, size_t bytes, KeelCopyKind kind);

// Tells the sanitizer of a launch, and the stream's graph too if it has one.
void note_accesses(const Stream& stream, std::string_view op, c10::ArrayRef<sanitizer::Operand> operands);

}  // namespace keel
