#pragma once

#include <mutex>
#include <set>

#include "sanitizer/checker.h"
#include "sanitizer/guarded_block.h"

namespace keel::sanitizer {

// The race checker, with the guard on pinned pages and the reports so far. Any thread may call it. A process has one
// at a time.
class Sanitizer {
 public:
  struct Hooks {
    std::function<const Place*()> locate;           // The calling thread's place. No lock is held: it may need the GIL.
    std::function<void(const Report&)> announce;    // Once for each pair of places.
    std::function<void(bool any)> flights_changed;  // Whether any pinned copy is in flight.
  };

  explicit Sanitizer(Hooks hooks);
  Sanitizer(const Sanitizer&) = delete;
  Sanitizer& operator=(const Sanitizer&) = delete;
  ~Sanitizer();

  // Take a clock before recording or waiting, and order after it once the wait is queued or over.
  Clock clock_of(Actor stream);
  Clock clock_of_device(int device);
  void order_after(Actor actor, const Clock& clock);

  // Pinned memory is the host's, and laid out as GuardedBlock says.
  void allocate(const void* address, size_t size, Actor owner);
  void record_stream(const void* address, Actor stream);
  void free(const void* address);

  void launch(Actor stream, std::string_view op, std::span<const Operand> operands);

  // A copy between a device and pinned memory. `queue` queues it, with the address to use for the pinned side.
  void launch_pinned_copy(Actor stream, std::string_view op, const Operand& pinned,
                          const std::function<void(void* address)>& queue);

  bool has_flights(const void* address);

  // Checks the host's access and opens the pages for it, until protect_again().
  void admit_host(std::string_view op, const Operand& operand);
  void protect_again();

  std::vector<Report> reports();

  // Forgets the reports, so that their races can be reported again.
  void clear();

 private:
  using Lock = std::unique_lock<std::mutex>;

  static bool handle_fault(uintptr_t address);
  static void watch_for_forks();

  void admit(Lock& lock, std::string_view op, const Operand& operand);
  void keep(const Report& report);
  void set_busy(GuardedBlock& block, bool busy);
  GuardedBlock* block_at(uintptr_t address);
  std::string_view intern(std::string_view name);

  const Hooks hooks_;
  std::mutex mutex_;
  Checker checker_;
  std::map<uintptr_t, GuardedBlock, std::greater<>> blocks_;
  std::set<GuardedBlock*> busy_;
  std::set<std::string, std::less<>> names_;
  std::set<std::pair<const Place*, const Place*>> reported_;
  std::vector<Report> reports_;
};

}  // namespace keel::sanitizer
