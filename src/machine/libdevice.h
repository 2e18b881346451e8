#pragma once

#include <span>

#include "machine/builder.h"

namespace keel::machine {

// This emits a call of a function of NVIDIA's libdevice, such as __nv_tanhf. It throws NotSupported for any other.
Value call_libdevice(Builder& builder, std::string_view symbol, std::span<const Value> operands, Type result);

}  // namespace keel::machine
