#include "python/blocked.h"

#include <pybind11/pybind11.h>

#include <set>

#include "commands/synchronize.h"
#include "distributed/watching.h"
#include "python/locations.h"

namespace keel::python {
namespace {

namespace py = pybind11;

constexpr std::chrono::milliseconds kBetweenLooks{50};

struct Waiters {
  std::mutex mutex;
  std::multiset<unsigned long> threads;
};

Waiters& waiters() {
  static auto* const instance = new Waiters;
  return *instance;
}

bool is_waiting(unsigned long thread) {
  const std::scoped_lock lock(waiters().mutex);
  return waiters().threads.contains(thread);
}

bool is_in(const py::handle& frame, const char* function) {
  return PyUnicode_CompareWithASCIIString(frame.attr("f_code").attr("co_name").ptr(), function) == 0;
}

bool is_of_module(const py::handle& frame, const char* name) {
  return frame.attr("f_globals").attr("get")("__name__").equal(py::str(name));
}

// A thread that waits for others does not count, since those are judged by themselves.
bool waits_for_other_threads(const py::handle& top) {
  auto frame = py::reinterpret_borrow<py::object>(top);
  if (is_in(frame, "_wait_for_tstate_lock")) {
    frame = frame.attr("f_back");
  }
  const bool joins = is_in(frame, "join") && is_of_module(frame, "threading") &&
                     frame.attr("f_locals").attr("get")("timeout").is_none();
  return joins || is_in_backward(frame.ptr());
}

// A timer or a scheduler has none of the program's frames until its time comes. A library's timer is a watchdog.
bool will_call_the_program(const py::handle& frame) {
  if (!is_in(frame, "run") || !(is_of_module(frame, "threading") || is_of_module(frame, "sched"))) {
    return false;
  }
  const py::object self = frame.attr("f_locals").attr("get")("self");
  if (!py::isinstance(self, py::module_::import("threading").attr("Timer"))) {
    return is_of_module(frame, "sched");
  }
  const py::object code = py::getattr(py::getattr(self, "function", py::none()), "__code__", py::none());
  const auto encode = py::module_::import("os").attr("fsencode");
  return code.is_none() || author_of(encode(code.attr("co_filename")).cast<std::string>()) != Author::kPackage;
}

// Libraries keep threads of their own, such as a progress bar's, which are not going to end a deadlock.
bool is_the_programs(py::object frame) {
  for (; !frame.is_none(); frame = frame.attr("f_back")) {
    if (!is_installed(frame.ptr()) || will_call_the_program(frame)) {
      return true;
    }
  }
  return false;
}

bool is_program_blocked(unsigned long main_thread) {
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  const auto tops = py::reinterpret_steal<py::dict>(PyObject_CallNoArgs(PySys_GetObject("_current_frames")));
  return std::all_of(tops.begin(), tops.end(), [&](const auto& entry) {  // NOLINT(modernize-use-ranges): not a range.
    const auto thread = py::cast<unsigned long>(entry.first);
    const auto top = py::reinterpret_borrow<py::object>(entry.second);
    const bool matters = thread == main_thread || distributed::has_communicated(thread) || is_the_programs(top);
    return !matters || is_waiting(thread) || waits_for_other_threads(top);
  });
}

}  // namespace

BlockedThread::~BlockedThread() {
  if (is_listed_) {
    const std::scoped_lock lock(waiters().mutex);
    waiters().threads.erase(waiters().threads.find(PyThread_get_thread_ident()));
  }
}

void BlockedThread::go_on_waiting() {
  ranks::Watch* watch = distributed::started_watch();
  const Time now = std::chrono::steady_clock::now();
  next_look_ = next_look_.value_or(now + ranks::Watch::kPatience);
  if (watch == nullptr || now < *next_look_) {
    return;
  }
  next_look_ = now + kBetweenLooks;
  if (!std::exchange(is_listed_, true)) {
    const std::scoped_lock lock(waiters().mutex);
    waiters().threads.insert(PyThread_get_thread_ident());
  }
  if (watch->is_suspicious() && is_program_blocked(main_thread_)) {
    watch->note_host_blocked(work_that_keel_waits_for());
  }
}

}  // namespace keel::python
