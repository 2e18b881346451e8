// Kernels that are Python and reach the device's memory by address, as Triton's interpreter does.

#include <c10/core/StreamGuard.h>
#include <pybind11/stl.h>

#include <set>

#include "allocators/pinned_allocator.h"
#include "core/backend.h"
#include "core/run_now.h"
#include "python/bindings.h"
#include "python/waiting.h"

namespace keel::python {
namespace {

namespace py = pybind11;

// An address, a length, and whether it was written.
using Runs = std::vector<std::tuple<uintptr_t, size_t, bool>>;

Label label_of(const std::string& name, Command::Kind kind) {
  static auto* const names = new std::set<std::string>;  // Reports outlive the call. The GIL guards it.
  return {.name = *names->insert(name).first, .kind = kind};
}

// What a Python kernel touches is known only once it has run.
void launch_python_kernel(const std::string& name, const py::function& kernel) {
  Stream& stream = backend::current_stream(backend::current_device());
  const Label label = label_of(name, Command::kLaunch);
  Accesses accesses;
  run_now(stream, {.label = label, .wait = Immediate::kKeelOnly, .runner = Task::kDevice, .accesses = {}},
          [&](const Submission& /*submission*/) {
            for (const auto& [address, bytes, written] : kernel().cast<Runs>()) {
              accesses.push_back({.bytes = Footprint(std::bit_cast<const void*>(address), bytes),
                                  .mode = written ? Access::kWrite : Access::kRead});
            }
          });
  if (!accesses.empty()) {
    run_now(stream, {.label = label, .wait = Immediate::kContinues, .runner = Task::kDevice, .accesses = accesses},
            [](const Submission& /*submission*/) {});
  }
}

// The stream must be capturing. A replay queues its work on the calling thread, so some of it can be Python.
void call_at_each_replay(const std::string& name, py::function action) {
  const std::shared_ptr<py::function> kept(new py::function(std::move(action)), [](const py::function* function) {
    if (python_is_alive()) {
      const py::gil_scoped_acquire gil;
      delete function;
    }
  });
  const auto call = [kept](const Submission& submission) {
    const c10::StreamGuard guard(backend::torch_stream(submission.stream()));
    const py::gil_scoped_acquire gil;
    (*kept)();
  };
  enqueue(backend::current_stream(backend::current_device()),
          Task(label_of(name, Command::kDelay), Task::kDevice, {}, call));
}

bool is_mapped(uintptr_t address) {
  const auto* pointer = std::bit_cast<const void*>(address);
  for (int index = 0; index < backend::device_count(); ++index) {
    if (backend::allocator(index).contains(pointer)) {
      return true;
    }
  }
  return backend::symmetric_heap().hold(pointer) != nullptr || pinned_allocator().contains(pointer);
}

}  // namespace

void bind_kernels(py::module_& module) {
  module.def("launch_python_kernel", launch_python_kernel);
  module.def("call_at_each_replay", call_at_each_replay);
  module.def("is_mapped", is_mapped);
}

}  // namespace keel::python
