#pragma once

#include <c10/util/Exception.h>

namespace keel {

// It keeps a worker's warnings until the host next waits, where Python can see them.
c10::WarningHandler& deferring_warning_handler();

void emit_deferred_warnings();

}  // namespace keel
