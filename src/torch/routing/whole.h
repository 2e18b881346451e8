#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

// DIOPI has one function for some things that PyTorch takes apart before a device sees them. If the library has it, the
// call goes whole to an operator of Keel's own, which is routed like any other.
namespace keel::routing {

// Call this after registering the device's other operators. It does nothing without a library.
void register_whole_operators();

// composites.cpp defines this.
void divert_composites();

// Returns whether the library has a function for this operator of Keel's.
bool is_routed(const std::string& name);

inline c10::OperatorHandle own_operator(const std::string& name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(("_keel::" + name).c_str(), "");
}

}  // namespace keel::routing
