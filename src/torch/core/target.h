#pragma once

#include <ATen/core/operator_name.h>
#include <c10/core/Device.h>
#include <c10/core/DispatchKey.h>

#include <string_view>
#include <vector>

#include "runtime/words.h"

namespace keel {

// A model of CUDA GPU, as far as C++ needs it.
struct Gpu {
  int capability;  // This is 86 for 8.6.
  uint64_t memory;
  int64_t sms;
  int64_t threads_per_sm;
  uint64_t context_bytes;
  bool has_nvlink;
};

// The device that PyTorch takes Keel for. Each folder of targets/ fills one in, and an operator's definition adds what
// differs for that operator. These defaults are the device `keel`'s.
struct Target {
  enum Id : uint8_t { kKeel, kCuda, kNpu };

  bool owns(c10::Device device) const { return device.type() == type; }

  // PyTorch has other interfaces for such a device than for CUDA.
  bool is_private_use() const { return type == c10::DeviceType::PrivateUse1; }

  Id id = kKeel;
  const char* name = "keel";
  Words words{};
  c10::DeviceType type = c10::DeviceType::PrivateUse1;
  c10::DispatchKey dense = c10::DispatchKey::PrivateUse1;
  c10::DispatchKey autocast = c10::DispatchKey::AutocastPrivateUse1;
  c10::DispatchKey nested = c10::DispatchKey::NestedTensorPrivateUse1;
  c10::DispatchKey sparse = c10::DispatchKey::SparsePrivateUse1;
  c10::DispatchKey compressed = c10::DispatchKey::SparseCsrPrivateUse1;
  c10::DispatchKey quantized = c10::DispatchKey::QuantizedPrivateUse1;
  const char* graph_registry_key = "KEEL";

  // A profile's timeline gives these names to launches and copies.
  const char* kernel_call = "keelLaunchKernel";
  const char* copy_call = "keelMemcpy";

  // A run's processes share a chip's capacity, and it reads its vendor's variables when it is first used.
  bool is_a_chip = false;
  uint64_t memory = 0;  // Zero leaves it to the driver.
  const char* visibility_variable = "CUDA_VISIBLE_DEVICES";
  std::vector<int> (*parse_visibility)(std::string_view list, int installed) = nullptr;

  bool counts_runtime_memory = false;  // Its context and communicators take memory outside the allocator.
  bool rejects_misuse = false;         // reject() throws.
  bool has_device_asserts = false;     // A kernel that is given bad values loses the device.
  bool has_cpu_fallback = true;        // It runs an operator that has a kernel for the CPU alone.
  bool reports_unwritten = false;      // The sanitizer follows memory that nothing has written.
  bool checks_pinning = false;         // PyTorch itself refuses a copy with pageable memory in a capture.
  Gpu gpu{};

  // This is called before another library's operator runs its CPU kernel. It may throw.
  void (*announce_cpu_fallback)(const c10::OperatorName& name) = [](const c10::OperatorName& /*name*/) {};

  // This is called once the device has its kernels.
  void (*finish_activation)() = [] {};
};

namespace detail {
inline constinit Target g_target;
}

inline const Target& target() { return detail::g_target; }

// This is called once, before anything is registered.
inline void set_target(const Target& chosen) {
  detail::g_target = chosen;
  g_words = chosen.words;
}

}  // namespace keel
