#pragma once

#include <c10/util/StringUtil.h>

#include <exception>
#include <string>

namespace keel {

// Makes the exception that reaches Python as keel.Unsupported. It is set at activation.
inline std::exception_ptr (*g_make_unsupported)(std::string message) = nullptr;

// Throws for what Keel cannot run, though the chip could.
template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  std::rethrow_exception(g_make_unsupported(c10::str(parts...)));
}

}  // namespace keel
