#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>

namespace keel {

// Wakes those who wait for some shared memory to change, in any process that maps it. All zeros is a new one.
class EventCount {
 public:
  // This is called after the change.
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
