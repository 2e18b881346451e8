#include "runtime/bytes.h"

#include <cmath>
#include <iomanip>

#include "runtime/error.h"
#include "runtime/text.h"

namespace keel {

std::string format_bytes(uint64_t bytes) {
  const auto in = [bytes](size_t unit, const char* name) {
    return concat(std::fixed, std::setprecision(2), static_cast<double>(bytes) / static_cast<double>(unit), name);
  };
  if (bytes >= kGiB) {
    return in(kGiB, " GiB");
  }
  if (bytes >= kMiB) {
    return in(kMiB, " MiB");
  }
  return bytes >= kKiB ? in(kKiB, " KiB") : concat(bytes, " bytes");
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  text = trim(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_number<double>(text.substr(0, digits));
  const std::string unit = lowercase(trim(text.substr(digits)));

  int shift = 0;
  if (!unit.empty() && unit != "b") {
    const size_t prefix = std::string_view("kmgt").find(unit.front());
    const std::string rest = unit.substr(1);
    if (prefix == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "i" && rest != "ib")) {
      return std::nullopt;
    }
    shift = 10 * static_cast<int>(prefix + 1);
  }
  if (!number || std::ldexp(*number, shift) >= 0x1p63) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(std::ldexp(*number, shift));
}

}  // namespace keel
