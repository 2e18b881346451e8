// Runs Meta kernels for the planner.

#include "infer/meta.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>

#include "python/bindings.h"
#include "python/waiting.h"

// PyTorch's header for this brings in all of TorchScript and the C++ frontend.
namespace torch::jit {
TORCH_PYTHON_API pybind11::object toPyObject(c10::IValue value);
}

namespace keel::python {
namespace {

namespace py = pybind11;

py::function* g_run = nullptr;

// Hides the kernel from the program's modes, autograd, autocast and profiler.
class UnobservedScope {
 public:
  UnobservedScope() {
    c10::impl::TorchDispatchModeTLS::set_state({});
    at::impl::PythonTorchFunctionTLS::set_state({});
  }

  UnobservedScope(const UnobservedScope&) = delete;
  UnobservedScope& operator=(const UnobservedScope&) = delete;

  ~UnobservedScope() {
    c10::impl::TorchDispatchModeTLS::set_state(dispatch_modes_);
    at::impl::PythonTorchFunctionTLS::set_state(function_modes_);
  }

 private:
  const c10::InferenceMode inference_mode_{false};
  const c10::AutoGradMode grad_mode_{false};
  const c10::impl::ForceDispatchKeyGuard keys_{c10::default_included_set, c10::default_excluded_set};
  const at::DisableRecordFunctionGuard unobserved_;
  const c10::impl::TorchDispatchModeTLS dispatch_modes_ = c10::impl::TorchDispatchModeTLS::get_state();
  const at::impl::PythonTorchFunctionTLS function_modes_ = at::impl::PythonTorchFunctionTLS::get_state();
};

bool run_meta(const c10::OperatorHandle& handle, torch::jit::Stack& stack, bool for_cpu) {
  if (!python_is_alive()) {
    return false;
  }
  const py::gil_scoped_acquire gil;
  const UnobservedScope aside;
  const c10::FunctionSchema& schema = handle.schema();
  py::list arguments;
  for (const c10::IValue& value : stack) {
    arguments.append(torch::jit::toPyObject(value));
  }
  const py::object results = (*g_run)(schema.name(), schema.overload_name(), arguments, for_cpu);
  if (results.is_none()) {
    return false;
  }
  stack.clear();
  for (const py::handle result : results) {
    if (py::isinstance<py::list>(result) || py::isinstance<py::tuple>(result)) {
      stack.emplace_back(result.cast<std::vector<at::Tensor>>());
    } else if (!result.is_none() && !THPVariable_Check(result.ptr())) {
      return false;
    } else {
      stack.emplace_back(result.is_none() ? at::Tensor() : result.cast<at::Tensor>());
    }
  }
  return true;
}

}  // namespace

void bind_meta(py::module_& module) {
  module.def("set_meta_runner", [](py::function run) {
    g_run = new py::function(std::move(run));
    ops::set_meta_runner(run_meta);
  });
}

}  // namespace keel::python
