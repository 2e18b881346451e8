// Triton's kernels: what its driver would ask of CUDA. torch_keel/_patches/triton has the rest.

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

#include "allocators/pinned_allocator.h"
#include "core/backend.h"
#include "python/bindings.h"
#include "ttir/ttir.h"
#include "user_kernels/kernel_launch.h"

namespace keel::python {
namespace {

namespace py = pybind11;
using machine::Type;
using user_kernels::KernelLaunch;
using user_kernels::UserKernel;

const UserKernel* describe_kernel(const std::string& name, std::string refusal) {
  return new UserKernel{
      .name = name, .reported_name = "triton::" + name, .code = nullptr, .refusal = std::move(refusal)};
}

const UserKernel* load_ttir(const std::string& text, const std::string& name,
                            std::vector<std::string> parameter_names) {
  try {
    auto code = machine::ttir::compile(
        text, {.name = name, .parameter_names = std::move(parameter_names), .has_tf32 = target().gpu.capability >= 80});
    return new UserKernel{.name = name, .reported_name = "triton::" + name, .code = std::move(code), .refusal = {}};
  } catch (const Error& error) {
    return describe_kernel(name, error.what());
  }
}

int64_t bits_of(py::handle value, Type type) {
  if (!is_float(type)) {
    const auto bits = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value.ptr()));
    return type == Type::kI1 ? static_cast<int64_t>(bits != 0) : bits;
  }
  const double number = PyFloat_AsDouble(value.ptr());
  const auto single = static_cast<float>(number);
  if (size_of(type) == 2) {
    return type == Type::kF16 ? c10::Half(single).x : c10::BFloat16(single).x;
  }
  return type == Type::kF32 ? std::bit_cast<int32_t>(single) : std::bit_cast<int64_t>(number);
}

// Returns whether the device can reach it. Triton takes anything with data_ptr(), such as a tensor of another type.
bool add_pointer(KernelLaunch& launch, py::handle value) {
  if (THPVariable_Check(value.ptr())) {
    const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
    if (tensor.has_storage() &&
        (target().owns(tensor.device()) || (tensor.is_cpu() && pinned_allocator().contains(tensor.storage().data())))) {
      launch.add_tensor(tensor);
      return true;
    }
  } else if (value.is_none() || PyLong_Check(value.ptr())) {
    launch.add_address(value.is_none() ? 0 : PyLong_AsUnsignedLongLongMask(value.ptr()));
    return true;  // Triton does not check a plain number.
  } else if (const py::object base = py::getattr(value, "base", py::none()); THPVariable_Check(base.ptr())) {
    return add_pointer(launch, base);
  }
  TORCH_CHECK_TYPE(py::hasattr(value, "data_ptr"), "Pointer argument must be either uint64 or have data_ptr method");
  return launch.add_address(value.attr("data_ptr")().cast<uintptr_t>());
}

void launch_kernel(const UserKernel& kernel, int x, int y, int z, int stream_id, int device,
                   const py::tuple& arguments) {
  const auto size = [](int count) { return static_cast<uint32_t>(std::max(count, 0)); };
  const machine::Grid grid{size(x), size(y), size(z)};
  const machine::Kernel* code = kernel.code.get();
  TORCH_CHECK_TYPE(code == nullptr || arguments.size() == code->parameters.size(), "The kernel ", kernel.name,
                   " takes ", code->parameters.size(), " arguments, and was given ", arguments.size());
  KernelLaunch launch(kernel, grid);
  size_t index = 0;
  for (const py::handle value : arguments) {
    if (code != nullptr ? code->parameters[index].is_pointer : THPVariable_Check(value.ptr())) {
      TORCH_CHECK_VALUE(add_pointer(launch, value), "Pointer argument (at ", index,
                        ") cannot be accessed from Triton (cpu tensor?)");
    } else if (code != nullptr) {
      launch.add_scalar(bits_of(value, code->parameters[index].type));
    }
    if (PyErr_Occurred() != nullptr) {
      throw py::error_already_set();
    }
    ++index;
  }
  if (std::ranges::count(grid, 0) == 0) {
    std::move(launch).enqueue_on(backend::unwrap(backend::torch_stream(backend::checked_index(device), stream_id)));
  }
}

}  // namespace

void bind_kernels(const py::module_& module) {
  py::class_<UserKernel, std::unique_ptr<UserKernel, py::nodelete>>(module, "Kernel")
      .def_static("from_ttir", load_ttir, py::return_value_policy::reference)
      .def_static("refused", describe_kernel, py::return_value_policy::reference)
      .def("launch", torch::wrap_pybind_function(launch_kernel));
}

}  // namespace keel::python
