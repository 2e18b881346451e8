#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace keel {

inline constexpr int kMaxDevices = 64;

// Gives a variable's value, or null.
using Environment = std::function<const char*(const char* name)>;

// The KEEL_* environment variables.
struct Settings {
  std::string driver = "host";
  std::string kernels;  // Empty for none.
  int devices = 0;      // Zero leaves it to the driver.
  uint64_t memory = 0;  // Likewise.
  bool launch_blocking = false;
  bool sanitize = false;
  bool uncached = false;  // The device allocator keeps no freed memory.
  bool as_cuda = false;   // From `keel run --gpu`.
  bool as_npu = false;    // From `--npu`.
  bool dry_run = false;   // From `--dry-run`.
  bool is_alone = false;  // From `--ranks`: the job's other ranks do not exist.

  // Throws BadSetting, naming the variable, its value and what is accepted. An empty variable counts as unset.
  static Settings read(const Environment& environment);
};

}  // namespace keel
