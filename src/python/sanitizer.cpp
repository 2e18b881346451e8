#include <pybind11/stl.h>

#include <cstdio>

#include "device/backend.h"
#include "ops/races.h"
#include "python/bindings.h"
#include "python/places.h"
#include "runtime/notes.h"

namespace keel::python {
namespace {

namespace py = pybind11;
using namespace py::literals;

const char* device_type() { return backend::settings().as_cuda ? "cuda" : "keel"; }

void announce(const sanitizer::Report& report) {
  std::fputs(("\n" + report.text(device_type()) + "\n").c_str(), stderr);
  leave_note("raced");
}

// Paths and source lines need not be UTF-8.
py::object decode(const std::string& text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

py::object describe(const sanitizer::Place* place) {
  if (place == nullptr || place->file.empty()) {
    return py::none();
  }
  return py::make_tuple(py::module_::import("os").attr("fsdecode")(py::bytes(place->file)), place->line);
}

py::dict describe(const sanitizer::Access& access) {
  return py::dict("op"_a = access.op, "written"_a = access.written, "device"_a = access.moment.actor.device,
                  "stream"_a = access.moment.actor.stream, "place"_a = describe(access.place),
                  "node"_a = access.place != nullptr ? access.place->node : "");
}

py::list reports() {
  py::list described;
  for (const sanitizer::Report& report : g_sanitizer->reports()) {
    described.append(py::dict("reuse"_a = report.kind == sanitizer::Report::Kind::kReuse,
                              "first"_a = describe(report.first), "second"_a = describe(report.second),
                              "allocation"_a = describe(report.allocation.place), "fix"_a = report.fix(device_type()),
                              "text"_a = decode(report.text(device_type()))));
  }
  return described;
}

}  // namespace

void bind_sanitizer(py::module_& module) {
  module.def("start_sanitizer", [](py::function is_library) {
    start_locating(std::move(is_library));
    ops::start_sanitizer(locate, announce);
  });
  module.def("race_reports", reports);
  module.def("clear_race_reports", [] {
    g_sanitizer->clear();
    leave_note("cleared");
  });
}

}  // namespace keel::python
