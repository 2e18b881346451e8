#pragma once

#include <keel/driver.h>

#include <filesystem>
#include <string>

namespace keel {

// A driver's table, checked, and padded with zeros to the size that Keel was built with.
class Driver : public KeelDriver {
 public:
  explicit Driver(const KeelDriver& table);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() = default;

  // Finds the library for a path, or for the name of a driver bundled in `folder`. `setting` starts the error.
  static std::filesystem::path find(const std::string& name_or_path, const std::filesystem::path& folder,
                                    const char* setting = "KEEL_DRIVER=");

  // Loads a library, for the rest of the process's life.
  static const KeelDriver& load(const std::filesystem::path& library);

  bool host_addressable() const { return (capabilities & KEEL_HOST_ADDRESSABLE) != 0; }

  // Throws OutOfMemory or Error unless the status is KEEL_OK.
  void check(KeelStatus status, const char* function) const {
    if (status != KEEL_OK) [[unlikely]] {
      raise(status, function);
    }
  }

  // Throws as check() does, but returns false for the one status that the caller expects.
  bool check_unless(KeelStatus expected, KeelStatus status, const char* function) const {
    if (status == expected) {
      return false;
    }
    check(status, function);
    return true;
  }

  bool ready(KeelStatus status, const char* function) const { return check_unless(KEEL_NOT_READY, status, function); }

 private:
  [[noreturn]] void raise(KeelStatus status, const char* function) const;

  KeelVirtualMemory virtual_memory_{};
  KeelVirtualMemory pinned_virtual_memory_{};
  KeelSymmetric symmetric_{};
};

}  // namespace keel
