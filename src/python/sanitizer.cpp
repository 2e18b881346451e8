#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "core/backend.h"
#include "python/bindings.h"
#include "python/fault_trace.h"
#include "python/locations.h"
#include "runtime/notes.h"
#include "sanitizer/limits.h"
#include "torch_observers/sanitizer.h"

namespace keel::python {
namespace {

namespace py = pybind11;

observers::TorchSanitizer* g_sanitizer = nullptr;

observers::TorchSanitizer& started() {
  TORCH_CHECK(g_sanitizer != nullptr, "The sanitizer is off");
  return *g_sanitizer;
}

// The process in which Python prints the reports. A fork of it has no cells, and prints its own.
std::atomic<pid_t> g_quiet_process{0};

struct Unprinted {
  std::mutex mutex;
  std::string text;
};

Unprinted& unprinted() {
  static auto* const instance = new Unprinted;
  return *instance;
}

void announce(const sanitizer::Report& report) {
  Fields fields = report.fields(target().name);
  const std::string text = "\n" + fields.at("text") + "\n";
  if (g_quiet_process == getpid()) {
    const std::scoped_lock lock(unprinted().mutex);
    unprinted().text += text;
    fields["shown_in"] = "cell";
  } else {
    std::fputs(text.c_str(), stderr);
    std::error_code ignored;
    fields["shown_in"] = std::filesystem::read_symlink("/proc/self/fd/2", ignored);
  }
  leave_note("report", fields);
}

py::bytes take_unprinted() {
  if (g_quiet_process != getpid()) {
    return "";
  }
  const std::scoped_lock lock(unprinted().mutex);
  return std::exchange(unprinted().text, "");
}

// Paths and source lines need not be UTF-8.
py::list reports() {
  started().unwritten.catch_up();
  py::list described;
  for (const sanitizer::Report& report : started().races.reports()) {
    py::dict fields;
    for (const auto& [key, value] : report.fields(target().name)) {
      fields[key.c_str()] = py::bytes(value);
    }
    described.append(fields);
  }
  return described;
}

void suppress(const std::string& rules) {
  started().races.suppress(sanitizer::Suppressions(rules),
                           [](const std::string& rule) { leave_note("suppressed", Fields{{"rule", rule}}); });
}

void start_sanitizer() {
  prepare_fault_traces();
  g_sanitizer = new observers::TorchSanitizer({.locate = SourceLocation::here,
                                               .announce = announce,
                                               .flights_changed = nullptr,
                                               .trace_fault = trace_fault,
                                               .read_trace = read_fault_trace});
  // A dry run skips the kernels that would overwrite the pattern.
  if (target().reports_unwritten && !backend::settings().dry_run) {
    observers::TorchSanitizer::poison_new_cpu_tensors();
  }
}

}  // namespace

void bind_sanitizer(py::module_& module) {
  module.def("start_locating", start_locating);
  module.def("name_source", SourceLocation::name_source);
  module.def("start_sanitizer", start_sanitizer);
  module.def("suppress", suppress);
  module.def("watch_unwritten", [](bool watches) { return std::exchange(observers::t_watches_unwritten, watches); });
  module.def("check_read", [](const at::Tensor& tensor, const std::string& op) { started().check_read(tensor, op); });
  module.def("count_as_written", [](uintptr_t address, size_t size) { started().unwritten.forget({address, size}); });
  module.def("await_reports", [] { started().unwritten.catch_up(); });
  module.def("take_limits", sanitizer::take_limits);
  module.def("race_reports", reports);
  module.def("suppressed_reports", [] { return started().races.suppressed(); });
  module.def("rearm_race_reports", [] { started().races.rearm(); });
  module.def("clear_race_reports", [](const std::string& note) {
    started().unwritten.catch_up();
    started().races.clear();
    leave_note(note);
  });
  module.def("leave_printing_to_python", [] { g_quiet_process = getpid(); });
  module.def("take_unprinted", take_unprinted);
}

}  // namespace keel::python
