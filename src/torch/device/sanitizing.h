#pragma once

#include "runtime/device.h"
#include "sanitizer/sanitizer.h"

namespace keel {

// Null unless KEEL_SANITIZE is set. It is set at activation and never destroyed.
inline sanitizer::Sanitizer* g_sanitizer = nullptr;

inline sanitizer::Actor actor_of(const Stream& stream) {
  return {.device = stream.device().index(), .stream = stream.id()};
}

}  // namespace keel
