#pragma once

#include <pybind11/pybind11.h>

namespace keel::python {

void bind_memory(pybind11::module_& module);
void bind_history(pybind11::module_& module);

}  // namespace keel::python
