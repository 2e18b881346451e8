#pragma once

#include <c10/util/Exception.h>

// The waits that a program asks for. They also deliver the errors and warnings of the kernels that have run.
namespace keel {

// Keeps a worker's warnings for the next synchronisation, where Python can see them.
c10::WarningHandler& deferring_warning_handler();

void emit_deferred_warnings();

// For a Stream, an Event or a Device.
template <class Waitable>
void synchronize(Waitable& waitable) {
  waitable.synchronize();
  emit_deferred_warnings();
}

}  // namespace keel
