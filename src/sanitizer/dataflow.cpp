#include "sanitizer/dataflow.h"

#include "sanitizer/limits.h"

namespace keel::sanitizer {

std::vector<Allocation> PlainDataflow::apply(Unwritten& state, size_t /*most_elements*/) const {
  if (reads_ == kAreCopied && accesses_[1].side == Access::kDevice) {
    state.copy(accesses_[1].bytes.begin(), accesses_[0].bytes.begin(), accesses_[0].bytes.run_bytes());
    return {};
  }
  std::vector<Allocation> origins;
  for (const Access& access : accesses_) {
    const bool is_used = (reads_ == kAreUsed || reads_ == kAreUnknown) && access.reads();
    if (const auto origin = is_used ? state.find(access.bytes) : std::nullopt) {
      origins.push_back(*origin);
    }
  }
  for (const Access& access : accesses_) {
    if (access.writes()) {
      state.remove(access.bytes);
    }
  }
  if (reads_ == kAreUnknown && !origins.empty()) {
    note_limit(
        "reads of unwritten memory: some was given to a collective, or to an operator that reads an irregular "
        "part of its operands");
    return {};
  }
  return origins;
}

}  // namespace keel::sanitizer
