#include "runtime/wait.h"

#include <atomic>

namespace keel {
namespace {

void plain_wait(const std::function<bool()>& attempt) {
  while (!attempt()) {
  }
}

std::atomic<Waiter> g_waiter{plain_wait};

}  // namespace

void set_waiter(Waiter waiter) { g_waiter = waiter; }

void wait_until(const std::function<bool()>& attempt) { g_waiter.load()(attempt); }

}  // namespace keel
