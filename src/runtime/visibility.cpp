#include "runtime/visibility.h"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <utility>

#include "runtime/error.h"
#include "runtime/text.h"

namespace keel {
namespace {

// Returns -1 if the entry names no device.
int device_named(std::string_view entry, int count) {
  int found = -1;
  if (!entry.starts_with("GPU-")) {
    std::from_chars(entry.data(), entry.data() + entry.size(), found);  // Whatever follows the digits is ignored.
    return found < count ? found : -1;
  }
  for (int index = 0; index < count; ++index) {
    if (("GPU-" + uuid_of_device(index)).starts_with(entry) && std::exchange(found, index) >= 0) {
      return -1;
    }
  }
  return found;
}

}  // namespace

std::string uuid_of_device(int index) {
  return concat("00000000-0000-0000-0000-", std::hex, std::setfill('0'), std::setw(12), index);
}

std::vector<int> visible_devices(std::string_view list, int count) {
  std::vector<int> visible;
  for (const std::string_view entry : split(list, ',')) {
    const int index = device_named(trim(entry), count);
    if (index < 0) {
      break;
    }
    if (std::ranges::find(visible, index) != visible.end()) {
      return {};
    }
    visible.push_back(index);
  }
  return visible;
}

std::vector<int> visible_ascend_devices(std::string_view list, int count) {
  std::vector<int> visible = visible_devices(list.substr(0, list.find_first_not_of("0123456789,")), count);
  return std::ranges::is_sorted(visible) ? visible : std::vector<int>();
}

}  // namespace keel
