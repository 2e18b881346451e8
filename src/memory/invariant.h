#pragma once

#include <stdexcept>
#include <string>

namespace keel::memory {

// For the check_invariants() methods, which tests run after every operation.
inline void invariant(bool holds, const char* statement) {
  if (!holds) {
    throw std::logic_error(std::string("broken invariant: ") + statement);
  }
}

}  // namespace keel::memory
