#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "memory/block.h"
#include "runtime/device.h"

namespace keel::memory {

// Knows when freed memory is no longer in use. It never makes one stream wait for another, and does not lock.
//
// A block that record_stream named other streams for waits for an event on each of them. After that its owner may
// reuse it. Any other stream may do so only when every stream has finished what was queued at the free, because
// correct CUDA programs free a block that a second stream still reads, trusting that only its owner reuses it.
// To keep frees cheap they only note the epoch; one fence, taken when a stream misses, covers all before it.
class StreamOrder {
 public:
  // A stream's use of a freed block. The event is shared because the caller waits without the lock.
  struct PendingUse {
    std::shared_ptr<Event> event;
    Stream* stream;
  };

  // While one exists, no fence covers the present epoch.
  class Pause {
   public:
    explicit Pause(StreamOrder& order) : order_(order) { ++order_.pauses_; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { --order_.pauses_; }

   private:
    StreamOrder& order_;
  };

  explicit StreamOrder(Device& device) : device_(device) {}

  uint64_t epoch() const { return epoch_; }
  uint64_t safe_epoch() const { return safe_epoch_; }
  size_t backlog() const { return backlog_; }
  size_t pending_bytes() const { return pending_bytes_; }

  // Records an event for each of the block's uses.
  void defer(Block* block) noexcept;

  // Calls `reusable` with each block whose events have all finished.
  template <class Callback>
  void poll(Callback reusable) {
    for (Queue& queue : queues_) {
      while (Block* block = pop_finished(queue)) {
        if (--block->pending_events == 0) {
          pending_bytes_ -= block->size;
          reusable(block);
        }
      }
    }
  }

  // Covers every free so far with a fence, and passes those that have finished.
  void fence();

  // Moves the safe epoch past them.
  void pass_finished_fences();

  // Returns the oldest unfinished event on a stream that is not known to be stalled.
  std::optional<PendingUse> next_obstacle() const;
  void mark_stalled(Stream& stream) { queue_of(stream).stalled_at = stream.turns(); }

  // When these have drained, all that was freed before is safe. Some may belong to other devices.
  std::vector<Stream*> awaited_streams() const;

 private:
  struct Use {
    std::shared_ptr<Event> event;  // It is null if recording failed, and then the stream itself is asked.
    Block* block;
    uint64_t serial;
  };

  struct Queue {
    Stream* stream;
    std::deque<Use> uses;
    std::optional<uint64_t> stalled_at;
  };

  struct Fence {
    uint64_t epoch;
    std::vector<PendingUse> unfinished;
  };

  Queue& queue_of(Stream& stream);
  Block* pop_finished(Queue& queue);
  bool is_stalled(const Stream& stream) const;

  Device& device_;
  uint64_t epoch_ = 1;
  uint64_t safe_epoch_ = 0;
  int pauses_ = 0;
  size_t backlog_ = 0;
  size_t pending_bytes_ = 0;
  uint64_t serial_ = 0;
  std::deque<Queue> queues_;
  std::deque<Fence> fences_;
};

}  // namespace keel::memory
