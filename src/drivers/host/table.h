#pragma once

#include <keel/driver.h>

#include <new>
#include <string>
#include <system_error>

#include "pages.h"
#include "queue.h"

// What the files that fill in the table share.

struct KeelDevice {
  keel::host::Capacity capacity;
};

struct KeelStream : keel::host::Queue {};

namespace keel::host {

extern const KeelSymmetric kSymmetric;

inline thread_local std::string t_last_error;

inline KeelStatus fail(KeelStatus status, const char* reason) {
  t_last_error = reason;
  return status;
}

inline KeelStatus ready_if(bool ready) { return ready ? KEEL_OK : KEEL_NOT_READY; }

// Keeps exceptions from crossing the C interface.
template <auto function, class... Args>
KeelStatus guarded(Args... args) noexcept {
  try {
    return function(args...);
  } catch (const std::bad_alloc&) {
    return fail(KEEL_OUT_OF_MEMORY, "no memory");
  } catch (const std::system_error& error) {
    return fail(error.code() == std::errc::not_enough_memory ? KEEL_OUT_OF_MEMORY : KEEL_FAILED, error.what());
  } catch (const std::exception& error) {
    return fail(KEEL_FAILED, error.what());
  }
}

}  // namespace keel::host
