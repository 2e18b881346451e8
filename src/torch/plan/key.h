#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <bit>
#include <cstdint>

namespace keel::ops {

// Everything about a call that can change its plan, as words. Two calls share a plan only if all are equal.
class Key {
 public:
  [[gnu::always_inline]] void add(uint64_t word) { *extend(1) = word; }

  // Adds a whole tensor in one step, since this is most of a key's cost.
  void add(uint64_t header, c10::IntArrayRef sizes, const int64_t* strides) {
    uint64_t* next = extend(1 + (2 * sizes.size()));
    *next++ = header;
    for (const int64_t length : sizes) {
      *next++ = length;
      *next++ = *strides++;
    }
  }

  c10::ArrayRef<uint64_t> words() const { return words_; }

  uint64_t hash() const {
    // Two words go into each step.
    uint64_t hash = words_.back();
    for (const uint64_t *next = words_.begin(), *last = words_.end() - 1; next < last; next += 2) {
      hash = (std::rotl(hash, 23) ^ next[0] ^ std::rotl(next[1], 32)) * 0x9E3779B97F4A7C15;
    }
    return hash;
  }

 private:
  [[gnu::always_inline]] uint64_t* extend(size_t count) {
    const size_t size = words_.size();
    if (size + count > words_.capacity()) [[unlikely]] {
      words_.reserve(2 * (size + count));
    }
    words_.set_size(size + count);
    return words_.data() + size;
  }

  c10::SmallVector<uint64_t, 64> words_;
};

}  // namespace keel::ops
