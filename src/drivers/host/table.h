#pragma once

#include "../common/errors.h"
#include "pages.h"
#include "queue.h"

// The host driver is a device made of worker threads and anonymous memory, which the CPU can address. This header has
// what the files that fill in its table share.
//
// Ordering: each stream is a bounded queue with one worker, which runs its callbacks in order.
// Lifetime: a worker starts with its stream's first work. Destroying the stream runs what is queued, and joins it.
// Failure: a full queue gives KEEL_NOT_READY and queues nothing. Exceptions become statuses, as in common/errors.h.

struct KeelDevice {
  keel::host::Capacity capacity;
};

struct KeelStream : keel::host::Queue {};

namespace keel::host {

extern const KeelSymmetric kSymmetric;

using driver::fail;
using driver::guarded;
using driver::ready_if;

}  // namespace keel::host
