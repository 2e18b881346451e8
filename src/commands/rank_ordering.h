#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "commands/access.h"
#include "runtime/shared_file.h"

namespace keel {

// How some work is ordered with other ranks, and what it touches beyond its own operands.
//
// A channel stands for a sequence of signals, messages or collectives: the n-th work that takes from it is ordered
// after the start of the n-th that gave to it. Any number will do that the ranks agree on.
struct RankOrdering {
  struct Take {
    uint64_t channel;
    std::vector<FileAddress> from;  // These are the givers' clock logs.
  };

  // Eight bytes of symmetric memory.
  struct Word {
    const void* address;
    uint64_t value;
  };

  // NOLINTBEGIN(readability-redundant-member-init): with these, GCC lets an initializer leave them out.
  std::vector<Access> accesses{};  // These are in symmetric memory.
  std::vector<uint64_t> gives{};
  std::vector<Take> takes{};
  std::optional<Word> sets{};
  std::optional<Word> awaits{};
  // NOLINTEND(readability-redundant-member-init)
};

inline uint64_t channel_of(std::initializer_list<uint64_t> parts) {
  uint64_t mixed = 0;
  for (const uint64_t part : parts) {
    mixed = (std::rotl(mixed, 23) + part + 1) * 0x9e3779b97f4a7c15;
  }
  return mixed;
}

}  // namespace keel
