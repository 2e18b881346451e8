#include "sanitizer/kernel_dataflow.h"

#include <algorithm>

#include "sanitizer/limits.h"

namespace keel::sanitizer {

void KernelDataflow::begin(const Unwritten& state) {
  for (const Access& bound : bounds_) {
    if (bound.reads()) {
      std::ranges::copy(state.between(bound.bytes.begin(), bound.bytes.end()), std::back_inserter(unwritten_));
    }
  }
  has_begun_.store(true, std::memory_order_release);
}

std::span<const Unwritten::Run> KernelDataflow::take_unwritten() {
  was_followed_ = has_begun_.load(std::memory_order_acquire);
  return was_followed_ ? std::span(unwritten_) : std::span<const Unwritten::Run>();
}

void KernelDataflow::end(Unwritten& state) const {
  if (!was_followed_ &&
      std::ranges::any_of(results_.read, [&](const Footprint& bytes) { return state.find(bytes).has_value(); })) {
    note_limit("reads of unwritten memory: a kernel loaded some while another stream's earlier work was still pending");
  }
  if (results_.is_unbounded) {
    note_limit("reads of unwritten memory: a skipped kernel writes through pointers that are not its arguments");
    state = {};
  }
  for (const Access& bound : bounds_) {
    if (bound.writes() && !results_.is_complete) {
      state.remove(bound.bytes);
    }
  }
  for (const Footprint& bytes : results_.written) {
    state.remove(bytes);
  }
  for (const auto& [bytes, origin] : results_.copies_of_unwritten) {
    state.add(bytes, origin);
  }
}

}  // namespace keel::sanitizer
