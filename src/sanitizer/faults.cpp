#include "sanitizer/faults.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>
#include <thread>

namespace keel::sanitizer {
namespace {

struct Displaced {
  struct sigaction action;
  const Displaced* older;
};

std::array<std::atomic<FaultHandler>, 2> g_handlers{};  // Pinned memory has one, and exported memory the other.
std::atomic<const Displaced*> g_displaced{nullptr};

// Where a thread that has faulted and Keel's thread take turns. The state orders their uses of the rest.
class FaultChannel {
 public:
  // Keel's thread runs this.
  [[noreturn]] void serve() {
    for (;;) {
      await([](State state) { return state == kAsked; });
      const auto mends = [this](FaultHandler handler) { return handler != nullptr && handler({.address = address_}); };
      tell(std::ranges::any_of(g_handlers, mends) ? kMended : kDeclined);
    }
  }

  void hand_over(void (*action)()) {
    action_ = action;
    tell(kActing);
    await([](State state) { return state == kAsked; });
  }

  // The signal handler calls this.
  bool ask(uintptr_t address) {
    for (State idle = kIdle; !state_.compare_exchange_strong(idle, kTaken); idle = kIdle) {
      await([](State state) { return state == kIdle; });
    }
    address_ = address;
    State answer = kActing;
    while (answer == kActing) {
      tell(kAsked);
      answer = await([](State state) { return state != kAsked; });
      if (answer == kActing) {
        action_();
      }
    }
    tell(kIdle);
    return answer == kMended;
  }

 private:
  // NOLINTNEXTLINE(performance-enum-size): a futex is an int.
  enum State : int { kIdle, kTaken, kAsked, kActing, kMended, kDeclined };

  void tell(State state) {
    state_ = state;
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }

  State await(bool (*is_wanted)(State)) {
    State state = state_;
    for (; !is_wanted(state); state = state_) {
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr, nullptr, 0);
    }
    return state;
  }

  std::atomic<State> state_{kIdle};
  uintptr_t address_ = 0;
  void (*action_)() = nullptr;
};

constinit FaultChannel g_channel;
std::atomic<pid_t> g_served_process{0};  // A forked child does not inherit the thread.
std::atomic<pid_t> g_server{0};

// A displaced handler may pass the signal back here, or return without having mended anything. Either way the one
// before it is next.
struct Attempt {
  const Displaced* tried = nullptr;
  const void* address = nullptr;
  bool running = false;
};

constinit thread_local Attempt t_attempt;

void pass_on(int number, siginfo_t* info, void* context) {
  const bool again = t_attempt.tried != nullptr && (t_attempt.running || t_attempt.address == info->si_addr);
  const Displaced* next = again ? t_attempt.tried->older : g_displaced.load();
  if (next == nullptr || next->action.sa_handler == SIG_DFL || next->action.sa_handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  t_attempt = {.tried = next, .address = info->si_addr, .running = true};
  if ((static_cast<unsigned>(next->action.sa_flags) & SA_SIGINFO) != 0) {
    next->action.sa_sigaction(number, info, context);
  } else {
    next->action.sa_handler(number);
  }
  t_attempt.running = false;
}

void on_fault(int number, siginfo_t* info, void* context) {
  const int error = errno;
  const bool can_ask = info->si_code == SEGV_ACCERR && g_served_process == getpid() && g_server != gettid();
  if (!can_ask || !g_channel.ask(reinterpret_cast<uintptr_t>(info->si_addr))) {
    pass_on(number, info, context);
  }
  errno = error;
}

}  // namespace

void Fault::run_on_its_thread(void (*action)()) { g_channel.hand_over(action); }

void intercept_faults(FaultHandler handler) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  g_handlers.at(g_handlers[0] == nullptr || g_handlers[0] == handler ? 0 : 1) = handler;
  if (const pid_t process = getpid(); g_served_process != process) {
    std::thread([] {
      pthread_setname_np(pthread_self(), "keel-faults");
      g_server = gettid();
      g_channel.serve();
    }).detach();
    g_served_process = process;
  }
  struct sigaction ours{};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;  // Without the last, a stack overflow would reach no handler.
  struct sigaction theirs{};
  if (sigaction(SIGSEGV, &ours, &theirs) == 0 && theirs.sa_sigaction != on_fault) {
    g_displaced = new Displaced{.action = theirs, .older = g_displaced};
  }
}

}  // namespace keel::sanitizer
