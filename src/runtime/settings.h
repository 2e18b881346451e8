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
  std::string kernels;  // It is empty if there is no kernel library.
  int devices = 0;      // Zero leaves it to the driver.
  uint64_t memory = 0;  // Zero leaves this to the driver too.
  bool launch_blocking = false;
  bool sanitize = false;
  bool uncached = false;  // The device allocator keeps no freed memory.
  bool as_cuda = false;   // `keel run --gpu` sets this.
  bool as_npu = false;    // `--npu` sets this.
  bool dry_run = false;   // `--dry-run` sets this.
  bool is_alone = false;  // `--ranks` sets this: the job's other ranks do not exist.

  // Throws BadSetting, naming the variable, its value and what is accepted. An empty variable counts as unset.
  static Settings read(const Environment& environment);
};

}  // namespace keel
