#include "memory/ledger.h"

namespace keel::memory {

using Action = History::Action;

void Ledger::note_split(const Block& block) const {
  increase(&Usage::inactive_split, 1);
  increase(&Usage::inactive_split_bytes, block.size);
}

void Ledger::note_unsplit(const Block& block) const {
  decrease(&Usage::inactive_split, 1);
  decrease(&Usage::inactive_split_bytes, block.size);
}

void Ledger::note_acquired(const Block& block, bool paged) const {
  increase(&Usage::reserved_bytes, block.size);
  ++stats_.num_device_alloc;
  if (!paged) {
    increase(&Usage::segment, 1);
    stats_.oversize_segments.increase(block.size >= stats_.max_split_size ? 1 : 0);
  }
  if (id_ != 0) {
    stats_.private_pools[id_].at(0).increase(block.size);
    stats_.private_pools[id_].at(small_ ? 1 : 2).increase(block.size);
  }
  history_.record(paged ? Action::kSegmentMap : Action::kSegmentAlloc, block.address, block.size, block.owner, id_);
}

void Ledger::note_released(const Block& block, bool paged) const {
  decrease(&Usage::reserved_bytes, block.size);
  ++stats_.num_device_free;
  if (!paged) {
    decrease(&Usage::segment, 1);
    stats_.oversize_segments.decrease(block.size >= stats_.max_split_size ? 1 : 0);
  }
  if (id_ != 0) {
    stats_.private_pools[id_].at(0).decrease(block.size);
    stats_.private_pools[id_].at(small_ ? 1 : 2).decrease(block.size);
  }
  history_.record(paged ? Action::kSegmentUnmap : Action::kSegmentFree, block.address, block.size, block.owner, id_);
}

}  // namespace keel::memory
