#pragma once

#include <atomic>
#include <mutex>

#include "commands/rank_ordering.h"
#include "sanitizer/history.h"
#include "sanitizer/report.h"

namespace keel::sanitizer {

// Finds races between ranks on symmetric memory, by happens-before. Any thread may call it.
//
// A launch cannot know what another rank will have done before a signal, so this checks work when its stream reaches
// it. By then every clock that the work inherits has been posted. Of two accesses that nothing orders, whichever comes
// second finds the other in the buffer's history, so a race is found whatever the timing.
class RankChecker {
 public:
  // It stands for some work from its launch until it has run.
  struct PendingWork;

  struct Buffer {
    const void* start;
    size_t size;
    size_t pad_offset;  // Reads and writes of the pad are signals, and never race.
    size_t pad_size;
  };

  // `found` is called on a stream, with no lock held.
  explicit RankChecker(std::function<void(const Report&)> found) : found_(std::move(found)) {}

  // The other ranks get these addresses on this rank's card.
  FileAddress clock_log();
  FileAddress history_of(const void* start);

  void set_rank(int rank) { rank_ = rank; }
  void get_to_know(const FileAddress& clock_log);

  void allocate(const Buffer& buffer, const SourceLocation* place);

  // Adds another rank's counterpart of this rank's buffer at `own`, which is mapped at `start`.
  void attach(const void* own, const void* start, int rank, std::shared_ptr<Shared<History>> history);

  // This forgets its counterparts too.
  void free(const void* own);
  void stop_checking(const void* own);

  bool has_buffers() const { return has_buffers_.load(std::memory_order_relaxed); }
  bool touches_a_buffer(std::span<const Access> accesses);

  // This is called at the launch. `seen` is the rank's own clock of what is ordered before it.
  std::shared_ptr<PendingWork> launch(Actor stream, Clock seen, std::string_view op, const SourceLocation* place,
                                      std::span<const Access> accesses, const RankOrdering& ordering);

  // The stream calls these just before and after the work.
  void enter(PendingWork& pending);
  void leave(PendingWork& pending, bool has_failed);

  // The host meets those of other ranks, in a way that ends before its next launch. It may have met any of them.
  // Meetings on a channel that is not `counted` all stand for the latest.
  void meet_on_host(uint64_t channel, bool counted, const Clock& seen);

 private:
  struct Mapping {
    Buffer buffer;
    const void* own;
    int rank;  // It is negative for this rank's own.
    const SourceLocation* place;
    std::shared_ptr<Shared<History>> history;
  };

  struct BufferAccess {
    Mapping mapping;
    Footprint bytes;  // They count from the buffer's start.
    bool written;

    bool in_pad() const { return bytes.begin() >= mapping.buffer.pad_offset; }
  };

  // What a stream had inherited from other ranks, by each of its latest launches that inherited anything.
  struct InheritedClocks {
    std::map<uint64_t, Clock> by_time;
    bool has_forgotten = false;
  };

  Shared<ClockLog>& own_clock_log();
  std::optional<BufferAccess> find(const Access& access) const;
  Clock widen(const Clock& seen) const;
  void hear_other_hosts();
  void record(const PendingWork& pending, const BufferAccess& touch, Moment moment);

  const std::function<void(const Report&)> found_;
  std::atomic<int> rank_{-1};
  std::atomic<bool> has_buffers_{false};

  std::mutex mutex_;
  std::shared_ptr<Shared<ClockLog>> clock_log_;  // It is made on first use, since the process may fork before that.
  int process_ = 0;
  std::map<FileAddress, std::shared_ptr<Shared<ClockLog>>> clock_logs_;
  std::map<uintptr_t, Mapping, std::greater<>> mappings_;
  std::map<uint64_t, uint64_t> given_;  // These count by channel.
  std::map<uint64_t, uint64_t> taken_;
  std::map<Actor, InheritedClocks> inherited_;
  Clock host_inherited_;
  std::map<std::pair<uint64_t, FileAddress>, uint64_t> unheard_;  // This has each channel's latest meeting of hosts.
};

}  // namespace keel::sanitizer
