#pragma once

#include <optional>

#include "runtime/footprint.h"
#include "sanitizer/clock_log.h"

namespace keel::sanitizer {

// What all ranks have done to one rank's symmetric memory, as far as it can still be part of a race. It lies in shared
// memory, and its footprints count from the buffer's start.
class History {
 public:
  struct Frame {
    FixedText<400> file;
    FixedText<64> function;
    int line;
  };

  struct Entry {
    Moment moment;
    int rank;  // The owner may not have one yet.
    bool written;
    bool by_owner;
    Footprint::Flat bytes;
    FixedText<64> op;
    Frame place;
    Frame caller;
    uint64_t serial = 0;  // The history counts its entries.
  };

  // Returns each other stream's latest access that it races with, unless both are the owner's: that rank's own checker
  // sees those. `clock` is what is ordered before it.
  std::vector<Entry> add(const Entry& entry, const Clock& clock);

  // Signals that are words in this memory. Whoever reads one is ordered after what came before it was set. Setting a
  // word to the value that it has tells a reader nothing, so that does not count.
  void set_signal(const Footprint& bytes, std::optional<uint64_t> value, const Clock& clock);
  void erase_signals(const Footprint& bytes);
  bool read_signals(const Footprint& bytes, Clock& clock) const;  // It returns true if one of them has a value.

  // Call this for a word that was waited for, but that nobody is known to have set. Any of these may have.
  void note_possible_signal(const Clock& clock);
  void read_possible_signals(Clock& clock) const { possible_signals_.add_to(clock); }

  // Call this for memory whose ranks order their accesses in a way that cannot be seen.
  void stop_checking() { is_unchecked_ = true; }

 private:
  struct Signal {
    Footprint bytes() const { return {begin, size}; }

    uintptr_t begin;
    size_t size;
    std::optional<uint64_t> value;
    StoredClock clock;
  };

  static constexpr size_t kMaxEntries = 8192;

  bool is_unchecked_;
  uint64_t added_;
  FixedList<Entry, kMaxEntries> entries_;
  FixedList<Signal, 1024> signals_;
  StoredClock possible_signals_;
};

}  // namespace keel::sanitizer
