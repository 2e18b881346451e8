#pragma once

#include <keel/driver.h>

#include <new>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>

// How the bundled drivers turn exceptions into the table's statuses.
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

// For a function that returns a status, or nothing if all went well.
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

// For the functions that cannot fail. A vendor refuses a free only once its device is lost or shutting down.
template <auto function, class... Args>
void quietly(Args... args) noexcept {
  guarded<function>(args...);
}

}  // namespace keel::driver
