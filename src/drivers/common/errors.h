#pragma once

#include <keel/driver.h>

#include <new>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>

// What the bundled drivers share: error handling, loading a vendor's library, and adapters from what such libraries
// offer to what keel/driver.h promises.
//
// Ordering: any thread may call a driver's table, so the state that these helpers share is locked.
// Lifetime: a vendor's library is never unloaded. An error's text lasts until its thread's next error.
// Failure: a driver throws inside, and guarded() turns that into a status, since no exception may cross the C table.
namespace keel::driver {

class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& reason, KeelStatus status = KEEL_FAILED)
      : runtime_error(reason), status_(status) {}

  KeelStatus status() const { return status_; }

 private:
  KeelStatus status_;
};

inline thread_local std::string t_last_error;

inline const char* last_error() { return t_last_error.c_str(); }

inline KeelStatus fail(KeelStatus status, const char* reason) {
  t_last_error = reason;
  return status;
}

inline KeelStatus ready_if(bool ready) { return ready ? KEEL_OK : KEEL_NOT_READY; }

// Wraps a function that returns a status, or returns nothing if all went well.
template <auto function, class... Args>
KeelStatus guarded(Args... args) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(function(args...))>) {
      function(args...);
      return KEEL_OK;
    } else {
      return function(args...);
    }
  } catch (const Failure& failure) {
    return fail(failure.status(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(KEEL_OUT_OF_MEMORY, "no memory");
  } catch (const std::system_error& error) {
    return fail(error.code() == std::errc::not_enough_memory ? KEEL_OUT_OF_MEMORY : KEEL_FAILED, error.what());
  } catch (const std::exception& error) {
    return fail(KEEL_FAILED, error.what());
  }
}

// Wraps a function that may not fail. A vendor refuses a free only once its device is lost or shutting down.
template <auto function, class... Args>
void quietly(Args... args) noexcept {
  guarded<function>(args...);
}

}  // namespace keel::driver
