#include "allocators/accounts.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/graph_task.h>

#include "core/backend.h"
#include "runtime/notes.h"

namespace keel::accounts {
namespace {

Census::Phase current_phase() {
  if (torch::autograd::get_current_graph_task_id() >= 0) {
    return Census::Phase::kBackward;
  }
  return t_is_in_optimizer ? Census::Phase::kStep : Census::Phase::kForward;
}

// The run then expects this process's answer.
void note_use() {
  static std::once_flag once;
  std::call_once(once, [] { leave_note("allocated"); });
}

size_t reserved_on(int device) { return backend::allocator(device).stats().all.reserved_bytes.current(); }

}  // namespace

// A checkpoint's second pass and an optimizer's closure are forward passes, and have gradients on.
void note_allocation(const memory::Block& block, const Stream& stream) {
  note_use();
  const int device = stream.device().index();
  (*g_censuses)[device].note_allocation(
      block,
      {.bytes = block.requested, .stream = stream.id(), .pool = block.pool->ledger().id(), .place = Place::here()},
      c10::GradMode::is_enabled() ? Census::Phase::kForward : current_phase(), t_use, reserved_on(device));
}

void note_free(const memory::Block& block) {
  (*g_censuses)[block.pool->device().index()].note_free(block.address, current_phase());
}

void note_failure(const Stream& stream, size_t bytes, memory::PoolId pool) {
  if (t_use == Census::kEstimates) {
    return;
  }
  note_use();
  t_is_in_optimizer = false;  // The error ends the step.
  Census& census = (*g_censuses)[stream.device().index()];
  census.note_failure({.bytes = bytes, .stream = stream.id(), .pool = pool, .place = Place::here()});
  if (g_on_failure != nullptr) {
    g_on_failure(census.last_failure().value().count_in_a_row);
  }
}

void note_empty_cache(int device) { (*g_censuses)[device].note_empty_cache(reserved_on(device)); }

}  // namespace keel::accounts
