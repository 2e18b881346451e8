#pragma once

#include <torch/library.h>

namespace keel {

// Registrations last as long as their library, which is for ever.
inline torch::Library& new_library(const char* name, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

}  // namespace keel
