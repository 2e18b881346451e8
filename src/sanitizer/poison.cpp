#include "sanitizer/poison.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "runtime/bytes.h"

namespace keel::sanitizer {
namespace {

constexpr size_t kPoisonedAtEachEnd = 4 * kKiB;

// In every floating-point type this is a tiny number, as fresh memory usually holds. Its low bits number the line.
constexpr uint64_t kPattern = 0x0dad'0bad'0c5e'0000;
constexpr uint64_t kLineBits = 0xfff;

// There is no lock, since a loader may fork at any time.
std::array<std::atomic<const SourceLocation*>, kLineBits + 1> g_poisoned_lines{};

// Returns zero for a line that is unknown or has no room.
uint64_t number_of_line(const SourceLocation* place) {
  constexpr size_t kProbes = 16;
  for (size_t probe = 0; place != nullptr && probe < kProbes; ++probe) {
    const size_t number = 1 + (((reinterpret_cast<uintptr_t>(place) / 16) + probe) % kLineBits);
    const SourceLocation* known = nullptr;
    if (g_poisoned_lines[number].compare_exchange_strong(known, place) || known == place) {
      return number;
    }
  }
  return 0;
}

template <class Visit>
void for_each_word_at_the_ends(const void* data, size_t size, const Visit& visit) {
  const uintptr_t begin = round_up(reinterpret_cast<uintptr_t>(data), sizeof(uint64_t));
  const uintptr_t end = round_down(reinterpret_cast<uintptr_t>(data) + size, sizeof(uint64_t));
  for (uintptr_t word = begin; word < end; word += sizeof(uint64_t)) {
    word = word == begin + kPoisonedAtEachEnd ? std::max(word, end - kPoisonedAtEachEnd) : word;
    visit(word);
  }
}

}  // namespace

void poison(std::span<std::byte> memory, const SourceLocation* place) {
  const uint64_t pattern = kPattern | number_of_line(place);
  for_each_word_at_the_ends(memory.data(), memory.size(), [&](uintptr_t word) {
    std::memcpy(std::bit_cast<void*>(word), &pattern, sizeof(pattern));
  });
}

std::vector<Unwritten::Run> find_poison(std::span<const std::byte> memory) {
  std::vector<Unwritten::Run> runs;
  for_each_word_at_the_ends(memory.data(), memory.size(), [&](uintptr_t word) {
    uint64_t value = 0;
    std::memcpy(&value, std::bit_cast<const void*>(word), sizeof(value));
    if ((value & ~kLineBits) != kPattern) {
      return;
    }
    if (runs.empty() || runs.back().end != word) {
      const Allocation origin{
          .owner = Actor::host(), .size = memory.size(), .place = g_poisoned_lines[value & kLineBits]};
      runs.push_back({.begin = word, .end = word, .origin = origin});
    }
    runs.back().end += sizeof(value);
  });
  return runs;
}

}  // namespace keel::sanitizer
