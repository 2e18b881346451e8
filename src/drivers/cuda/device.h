#pragma once

#include "api.h"

// The CUDA driver fills in Keel's table with NVIDIA's driver API, and with NVSHMEM for symmetric memory. It loads both
// at run time, so building it needs no toolkit.
//
// Ordering: each stream is a non-blocking CUDA stream, which does not synchronise with CUDA's default one.
// Lifetime: an open device retains its primary context. The vendor's libraries are never unloaded.
// Failure: an error of CUDA's is thrown by check(), and becomes a status before it leaves the table.

struct KeelDevice {
  int ordinal = 0;
  void* context = nullptr;
  void* own_stream = nullptr;  // It serves the copies that are ordered with no stream.
};

struct KeelStream {
  KeelDevice* device;
  void* handle;
};

namespace keel::cuda {

// Loads and starts the library, or throws.
const Api& api();

// Throws unless the result is success.
void check(int result, const char* function);

#define KEEL_CUDA(function, ...) check(api().function(__VA_ARGS__), #function)

// CUDA keeps a context for each thread, and any thread may call the table. The thread gets its own back, since that is
// the current device of all other CUDA code.
class Binding {
 public:
  explicit Binding(const KeelDevice* device) : set_current_(api().cuCtxSetCurrent) {
    KEEL_CUDA(cuCtxGetCurrent, &previous_);
    KEEL_CUDA(cuCtxSetCurrent, device->context);
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() { set_current_(previous_); }

 private:
  int (*set_current_)(void*);
  void* previous_ = nullptr;
};

inline Address number(const void* address) { return reinterpret_cast<Address>(address); }
inline void* pointer(Address address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

// Returns null unless the library and every device support virtual memory.
const KeelVirtualMemory* virtual_memory();
size_t page_granularity(KeelDevice* device);

const KeelSymmetric* symmetric();

}  // namespace keel::cuda
