#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace keel {
class Stream;
}

namespace keel::memory {

class Pool;
class Segment;

// The stack of a call, in a form that only whoever gathered it can read. Dropping one needs no lock.
using Context = std::shared_ptr<void>;

// Every block's address and size are multiples of this.
inline constexpr size_t kGranule = 512;

// No device is this large, and sums of such sizes cannot wrap.
inline constexpr size_t kAbsurdSize = size_t{1} << 60;

// A piece of a segment. A segment's blocks form a list that covers it without gaps.
struct Block {
  enum class State : uint8_t {
    kLive,      // It has been handed out.
    kPending,   // It is freed, but a stream named by record_stream may still use it.
    kFree,      // Its owner may reuse it.
    kUnmapped,  // It has addresses, and no memory behind them.
  };

  uintptr_t address = 0;
  size_t size = 0;
  State state = State::kFree;
  bool paged = false;  // This repeats its segment's flag.
  uint16_t bin = 0;    // A FreeSet keeps it in this bin.
  int owner = 0;       // This is the id of the stream that it was last allocated on.
  uint64_t epoch = 0;  // StreamOrder's count was this at its last free. Zero means never used.

  Block* previous = nullptr;
  Block* next = nullptr;
  Block* left = nullptr;  // These link it into a FreeSet's tree.
  Block* right = nullptr;

  Pool* pool = nullptr;
  Segment* segment = nullptr;
  size_t requested = 0;

  std::vector<Stream*> uses;  // record_stream named these streams.
  bool watched = false;       // Whoever frees it must clear this, and tell the graphs that use it.
  int pending_events = 0;
  uint32_t searches = 0;  // Its pool had made this many searches when it last became free.
  Context context;        // While history is on, this is the stack of its allocation.

  void add_use(Stream& stream) {
    if (std::ranges::find(uses, &stream) == uses.end()) {
      uses.push_back(&stream);
    }
  }

  uintptr_t end() const { return address + size; }
  void* data() const { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)
  bool is_free() const { return state == State::kFree; }
  bool is_unmapped() const { return state == State::kUnmapped; }
  bool is_split() const { return previous != nullptr || next != nullptr; }
};

}  // namespace keel::memory
