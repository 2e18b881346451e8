#include "sanitizer/history.h"

#include "sanitizer/limits.h"

namespace keel::sanitizer {

std::vector<History::Entry> History::add(const Entry& entry, const Clock& clock) {
  std::vector<Entry> rivals;
  if (is_unchecked_ || clock.includes(kUnknown)) {
    return rivals;
  }
  const Footprint bytes(entry.bytes);
  for (const Entry& earlier : entries_) {
    if ((entry.written || earlier.written) && !(entry.by_owner && earlier.by_owner) &&
        !clock.includes(earlier.moment) && bytes.intersects(Footprint(earlier.bytes))) {
      const auto known = std::ranges::find(rivals, earlier.moment.actor, [](const Entry& e) { return e.moment.actor; });
      if (known == rivals.end()) {
        rivals.push_back(earlier);
      } else if (known->serial < earlier.serial) {
        *known = earlier;
      }
    }
  }
  // Whatever would race with one of these will race with the new one, but the owner's are not held against the owner.
  entries_.erase_if([&](const Entry& earlier) {
    return (entry.written || !earlier.written) && (earlier.by_owner || !entry.by_owner) &&
           clock.includes(earlier.moment) && bytes.covers(Footprint(earlier.bytes));
  });
  if (entries_.full()) {
    note_limit("races between ranks with old accesses: they touched over 8,192 separate parts of a symmetric buffer");
    entries_.erase_if([&](const Entry& old) { return old.serial + (kMaxEntries * 3 / 4) < added_; });
  }
  entries_.push_back(entry);
  (entries_.end() - 1)->serial = ++added_;
  return rivals;
}

void History::set_signal(const Footprint& bytes, std::optional<uint64_t> value, const Clock& clock) {
  const auto is_same = [&](const Signal& signal) { return signal.bytes() == bytes && signal.value == value; };
  if (value && std::ranges::any_of(signals_, is_same)) {
    return;
  }
  erase_signals(bytes);
  if (signals_.full()) {
    note_limit("races between ranks: they use over 1,024 words of one symmetric buffer as signals");
    erase_signals(signals_.begin()->bytes());
  }
  signals_.push_back({.begin = bytes.begin(), .size = bytes.end() - bytes.begin(), .value = value, .clock = {}});
  (signals_.end() - 1)->clock.store(clock);
}

void History::erase_signals(const Footprint& bytes) {
  signals_.erase_if([&](const Signal& signal) {
    const bool is_erased = bytes.covers(signal.bytes());
    if (is_erased) {
      possible_signals_.join(signal.clock);
    }
    return is_erased;
  });
}

bool History::read_signals(const Footprint& bytes, Clock& clock) const {
  bool any = false;
  for (const Signal& signal : signals_) {
    if (bytes.intersects(signal.bytes())) {
      signal.clock.add_to(clock);
      any = any || signal.value.has_value();
    }
  }
  return any;
}

void History::note_possible_signal(const Clock& clock) { possible_signals_.join(clock); }

}  // namespace keel::sanitizer
