#pragma once

#include <pybind11/pybind11.h>

#include "sanitizer/report.h"

namespace keel::python {

// `is_library(file)` says which files' frames are passed over in search of the program's own line.
void start_locating(pybind11::function is_library);

// The calling thread's line. It takes the GIL.
const sanitizer::Place* locate();

}  // namespace keel::python
