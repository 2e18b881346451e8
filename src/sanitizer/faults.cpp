#include "sanitizer/faults.h"

#include <atomic>
#include <cerrno>
#include <csignal>

namespace keel::sanitizer {
namespace {

struct Displaced {
  struct sigaction action;
  const Displaced* older;
};

std::atomic<FaultHandler> g_handler{nullptr};
std::atomic<const Displaced*> g_displaced{nullptr};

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
  if (info->si_code != SEGV_ACCERR || !g_handler.load()(reinterpret_cast<uintptr_t>(info->si_addr))) {
    pass_on(number, info, context);
  }
  errno = error;
}

}  // namespace

void intercept_faults(FaultHandler handler) {
  g_handler = handler;
  struct sigaction ours{};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;  // Without the last, a stack overflow would reach no handler.
  struct sigaction theirs{};
  if (sigaction(SIGSEGV, &ours, &theirs) == 0 && theirs.sa_sigaction != on_fault) {
    g_displaced = new Displaced{.action = theirs, .older = g_displaced};
  }
}

}  // namespace keel::sanitizer
