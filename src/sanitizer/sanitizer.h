#pragma once

#include <array>
#include <mutex>
#include <set>

#include "runtime/capture.h"
#include "runtime/mutex.h"
#include "sanitizer/checker.h"
#include "sanitizer/faults.h"
#include "sanitizer/guarded_block.h"
#include "sanitizer/suppressions.h"

// The sanitizer's checkers: for races within a rank and between ranks, and for unwritten memory. They know nothing of
// PyTorch, and the observers of commands tell them what the program asks for.
//
// Ordering: they decide by vector clocks and in the order of the launches, so no report depends on timing. Any thread
// may call a Sanitizer, a RankChecker or an UnwrittenTracker. The other classes do not lock.
//
// Lifetime: reports and the names in them last as long as the Sanitizer.
//
// Failure: a report never stops the program. A checker that meets a limit may miss a fault, never invents one, and
// calls note_limit().
namespace keel::sanitizer {

// The race checker, with the guard on pinned pages and the reports so far. A process has one at a time.
class Sanitizer {
 public:
  struct Hooks {
    std::function<const SourceLocation*()> locate;  // No lock is held while this finds the line: it may need the GIL.
    std::function<void(const Report&)> announce;    // It is called once for each pair of locations.
    std::function<void(bool any)> flights_changed;  // It is told whether any pinned copy is in flight.

    // These two find a page fault's line. The first is safe in its signal handler, and any thread may call the second.
    void (*trace_fault)() = [] {};
    const SourceLocation* (*read_trace)() = []() -> const SourceLocation* { return nullptr; };
  };

  explicit Sanitizer(Hooks hooks);
  Sanitizer(const Sanitizer&) = delete;
  Sanitizer& operator=(const Sanitizer&) = delete;
  ~Sanitizer();

  // Take a clock before recording or waiting, and order after it once the wait is queued or over.
  Clock clock_of(Actor stream);
  Clock clock_of_device(int device);
  Clock seen_by(Actor stream);  // This includes what the host has waited for.
  void order_after(Actor actor, const Clock& clock);

  // Pinned memory is the host's, and laid out as GuardedBlock says.
  // `capture` is the one that the owner is in.
  void allocate(const void* address, size_t size, Actor owner, const Capture* capture = nullptr);
  void record_stream(const void* address, Actor stream);
  void erase_stream(const void* address, Actor stream);
  void free(const void* address);

  // This checks the device's accesses. With `exact`, call decide() once the work has run.
  void launch(Actor stream, std::string_view op, std::span<const Access> accesses,
              const std::shared_ptr<ExactAccesses>& exact = nullptr);
  void decide();

  // Captured work does not run, so it is checked only against the rest of its capture. `after` is by the capture's
  // clocks.
  void begin_capture(const Capture& capture);
  void launch_captured(const Capture& capture, Actor stream, const Clock& after, std::string_view op,
                       const SourceLocation* place, std::span<const Access> accesses);
  void end_capture(const Capture& capture);

  // Checks a copy between a device and pinned memory. `queue` queues it, with the address to use for the pinned side.
  // One without values is checked, and moves no data.
  void launch_pinned_copy(Actor stream, std::string_view op, const Access& pinned, bool has_values,
                          const std::function<void(void* address)>& queue);

  bool has_flights(const void* address);

  // Checks the host's access and opens the pages for it, until protect_again().
  void admit_host(std::string_view op, const Access& access);
  void protect_again();

  // Adds a report of something that was found elsewhere.
  void report(Report report);

  // `note` is called in place of `announce`, with the rule that applies.
  void suppress(Suppressions suppressions, std::function<void(const std::string& rule)> note);

  std::vector<Report> reports();
  size_t suppressed();

  // Lets the races so far be reported again.
  void rearm();

  // Does the same, and forgets them.
  void clear();

 private:
  using Lock = std::unique_lock<Mutex>;

  static bool handle_fault(Fault fault);
  static void watch_for_forks();

  void admit(Lock& lock, std::string_view op, const Access& access,
             const std::function<const SourceLocation*()>& locate);
  void keep(const Report& report);
  void set_busy(GuardedBlock& block, bool busy);
  GuardedBlock* block_at(uintptr_t address);
  std::string_view intern(std::string_view name);

  const Hooks hooks_;
  Mutex mutex_;
  Checker checker_;
  std::map<const Capture*, Checker> captures_;
  std::map<uintptr_t, GuardedBlock, std::greater<>> blocks_;
  std::set<GuardedBlock*> busy_;
  std::set<std::string, std::less<>> names_;
  std::array<std::string_view, 61> recent_names_;  // The index comes from the address that a name was given at.
  std::set<std::tuple<Report::Kind, const SourceLocation*, const SourceLocation*>> reported_;
  std::vector<Report> reports_;
  Suppressions suppressions_;
  std::function<void(const std::string&)> note_suppressed_;
  std::set<std::tuple<Report::Kind, const SourceLocation*, const SourceLocation*>> suppressed_;
};

}  // namespace keel::sanitizer
