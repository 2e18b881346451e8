#include "python/waiting.h"

#include <pybind11/pybind11.h>
#include <torch/csrc/autograd/graph_task.h>

#include <csignal>
#include <mutex>
#include <optional>

#include "python/blocked.h"
#include "python/locations.h"
#include "runtime/process.h"
#include "runtime/wait.h"

namespace keel::python {
namespace {

namespace py = pybind11;

unsigned long g_main_thread = 0;

[[noreturn]] void raise_interrupt() {
  process::note_interrupt();
  throw py::error_already_set();
}

void run_signal_handlers() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) {
    raise_interrupt();
  }
}

// Python handles signals on its main thread, which in backward() is asleep until autograd's threads are done. So while
// one of those waits, it takes Ctrl-C in Python's place, and its exception ends the backward pass.
class CtrlCInBackward {
 public:
  // This does not apply if the program has a handler of its own, which may only want to take note.
  static bool applies() {
    const py::gil_scoped_acquire gil;
    const auto signal = py::module_::import("signal");
    const py::object top = py::module_::import("sys").attr("_current_frames")().attr("get")(g_main_thread);
    return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) && !top.is_none() &&
           is_in_backward(top.ptr());
  }

  CtrlCInBackward() {
    const std::scoped_lock lock(g_mutex);
    if (g_waiters++ == 0) {
      struct sigaction ours{};
      ours.sa_handler = [](int) { ++g_presses; };
      sigaction(SIGINT, &ours, &g_pythons);
    }
  }

  CtrlCInBackward(const CtrlCInBackward&) = delete;
  CtrlCInBackward& operator=(const CtrlCInBackward&) = delete;
  ~CtrlCInBackward() { give_back(); }

  void check(bool is_last) {
    if (is_last) {
      give_back();
    }
    if (g_presses != presses_) {
      const py::gil_scoped_acquire gil;
      PyErr_SetNone(PyExc_KeyboardInterrupt);
      raise_interrupt();
    }
  }

 private:
  void give_back() {
    const std::scoped_lock lock(g_mutex);
    if (std::exchange(is_waiting_, false) && --g_waiters == 0) {
      sigaction(SIGINT, &g_pythons, nullptr);
    }
  }

  static inline std::mutex g_mutex;
  static inline int g_waiters = 0;
  static inline struct sigaction g_pythons{};
  static inline std::atomic<int> g_presses{0};

  const int presses_ = g_presses;
  bool is_waiting_ = true;
};

template <class Attempt>
void wait_in_backward(const Attempt& attempt) {
  CtrlCInBackward ctrl_c;
  for (bool done = false; !done;) {
    done = attempt();
    ctrl_c.check(/*is_last=*/done);
  }
}

void wait(const std::function<bool()>& plain_attempt) {
  const bool has_python = python_is_alive();
  std::optional<py::gil_scoped_release> released;
  if (has_python && PyGILState_Check() != 0) {
    released.emplace();
  }
  const bool interruptible = has_python && !Uninterruptible::active();
  BlockedThread blocked(g_main_thread);
  const auto attempt = [&] {
    const bool is_done = plain_attempt();
    if (!is_done && has_python && Py_IsInitialized() != 0) {
      blocked.go_on_waiting();
    }
    return is_done;
  };
  while (!attempt()) {
    if (interruptible && PyThread_get_thread_ident() == g_main_thread) {
      run_signal_handlers();
    } else if (interruptible && torch::autograd::get_current_graph_task_id() >= 0 && CtrlCInBackward::applies()) {
      wait_in_backward(attempt);
      return;
    }
  }
}

}  // namespace

void install_waiter(unsigned long main_thread) {
  g_main_thread = main_thread;
  set_waiter(wait);
}

bool python_is_alive() { return Py_IsInitialized() != 0 && !process::exiting(); }

namespace {

bool is_handling(PyObject* type) {
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) {
    return false;
  }
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  py::object error = py::module_::import("sys").attr("exc_info")()[py::int_(1)];
  while (!error.is_none() && !py::isinstance(error, type)) {
    error = error.attr("__context__");
  }
  return !error.is_none();
}

}  // namespace

bool is_handling_ctrl_c() { return is_handling(PyExc_KeyboardInterrupt); }

bool is_handling_an_error() { return is_handling(PyExc_BaseException); }

}  // namespace keel::python
