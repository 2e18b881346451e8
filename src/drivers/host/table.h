#pragma once

#include "../common/errors.h"
#include "pages.h"
#include "queue.h"

// What the files that fill in the table share.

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
