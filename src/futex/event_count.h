#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>

// A futex on which threads of any process sleep until some shared memory changes.
//
// Ordering: make the change first, with a sequentially consistent store, and then notify. No wake-up is lost that way.
// Lifetime: it lies in the shared memory itself. All zeros is a valid new one, and it needs no destructor.
// Failure: a wait reports nothing and may end early, so the caller tests its condition again in a loop.
namespace keel {

class EventCount {
 public:
  // Call this after the change.
  void notify() {
    if (sleepers_ != 0) {
      ++epoch_;
      syscall(SYS_futex, &epoch_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
    }
  }

  // This sleeps until the next notify(), unless the change has come. `at_most` is less than a second.
  template <class HasCome>
  void wait(const HasCome& has_come, std::chrono::nanoseconds at_most) {
    const timespec timeout{.tv_sec = 0, .tv_nsec = at_most.count()};
    ++sleepers_;
    if (const uint32_t epoch = epoch_; !has_come()) {
      syscall(SYS_futex, &epoch_, FUTEX_WAIT, epoch, &timeout, nullptr, 0);
    }
    --sleepers_;
  }

 private:
  std::atomic<uint32_t> epoch_;
  std::atomic<uint32_t> sleepers_;
};

}  // namespace keel
