#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace keel {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(const Parts&... parts) : std::runtime_error(concat(parts...)) {}
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// A setting has a value that is not accepted.
class BadSetting : public Error {
 public:
  using Error::Error;
};

}  // namespace keel
