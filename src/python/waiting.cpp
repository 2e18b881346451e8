#include "python/waiting.h"

#include <pybind11/pybind11.h>

#include <optional>

#include "runtime/process.h"
#include "runtime/wait.h"

namespace keel::python {
namespace {

namespace py = pybind11;

unsigned long g_main_thread = 0;

void run_signal_handlers() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) {
    throw py::error_already_set();
  }
}

void wait(const std::function<bool()>& attempt) {
  const bool python_is_alive = Py_IsInitialized() != 0 && !process::exiting();
  std::optional<py::gil_scoped_release> released;
  if (python_is_alive && PyGILState_Check() != 0) {
    released.emplace();
  }
  while (!attempt()) {
    if (python_is_alive && !Uninterruptible::active() && PyThread_get_thread_ident() == g_main_thread) {
      run_signal_handlers();
    }
  }
}

}  // namespace

void install_waiter(unsigned long main_thread) {
  g_main_thread = main_thread;
  set_waiter(wait);
}

}  // namespace keel::python
