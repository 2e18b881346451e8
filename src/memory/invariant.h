#pragma once

#include <stdexcept>
#include <string>

namespace keel::memory {

// The check_invariants() methods use this. Tests run them after every operation.
inline void invariant(bool holds, const char* statement) {
  if (!holds) {
    throw std::logic_error(std::string("broken invariant: ") + statement);
  }
}

}  // namespace keel::memory
