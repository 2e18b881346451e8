#pragma once

#include <pybind11/pybind11.h>

// The parts of torch_keel._C that have files of their own.
namespace keel::python {

void bind_memory(pybind11::module_& module);
void bind_history(pybind11::module_& module);
void bind_sanitizer(pybind11::module_& module);
void bind_distributed(pybind11::module_& module);
void bind_meta(pybind11::module_& module);
void bind_cuda(pybind11::module_& module);
void bind_npu(pybind11::module_& module);
void bind_dry_run(pybind11::module_& module);
void bind_command_log(pybind11::module_& module);
void bind_kernels(pybind11::module_& module);

}  // namespace keel::python
