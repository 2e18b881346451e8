#pragma once

#include <string>
#include <string_view>

#include "sanitizer/clock.h"

namespace keel::sanitizer {

// A line of the program. Whoever makes places makes each once and keeps it for ever, so pointers identify them. Null
// stands for an unknown one.
struct Place {
  std::string file;
  int line = 0;
  std::string node;  // In backward, the autograd node.

  auto operator<=>(const Place&) const = default;
};

struct Access {
  Moment moment;
  std::string_view op;  // Empty for the host's access through a pointer.
  const Place* place;
  bool written;
};

struct Allocation {
  Actor owner;  // The stream that it was made on; the host for pinned memory.
  size_t size;
  const Place* place;
};

struct Report {
  enum class Kind : uint8_t {
    kRace,   // Two accesses to one allocation.
    kReuse,  // The first is to a freed allocation, whose memory the second's may have been given.
  };

  // `device_type` is what the program calls the device.
  std::string fix(std::string_view device_type) const;
  std::string text(std::string_view device_type) const;

  Kind kind;
  Access first;
  Access second;
  Allocation allocation;  // Of the first access.
};

}  // namespace keel::sanitizer
