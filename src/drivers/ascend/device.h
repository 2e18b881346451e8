#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "api.h"

// The Ascend driver fills in Keel's table with ACL, and with Ascend's SHMEM for symmetric memory. It loads both at run
// time, so building it needs no toolkit.
//
// Ordering: each stream is an ACL stream. A wait for another device's event goes through a relay stream on that device.
// Lifetime: each record has an ACL event of its own, which is kept until it has finished. ACL is never unloaded.
// Failure: an error of ACL's is thrown by check(), and becomes a status before it leaves the table.

struct KeelDevice {
  explicit KeelDevice(int32_t index);
  KeelDevice(const KeelDevice&) = delete;
  KeelDevice& operator=(const KeelDevice&) = delete;
  ~KeelDevice();

  const int32_t index;
  void* context = nullptr;

  std::mutex mutex;
  std::deque<void*> retired_events;  // These are destroyed once they have finished.

  // These streams turn an event of this device into one that another can wait for.
  std::mutex relays_mutex;
  std::vector<std::unique_ptr<KeelStream>> relays;
  size_t relayed = 0;
};

namespace keel::ascend {

// Loads and starts the library, or throws.
const Api& api();

// Throws unless the result is success.
void check(int result, const char* function);

#define KEEL_ACL(function, ...) check(api().function(__VA_ARGS__), "aclrt" #function)

// ACL keeps a context for each thread, and any thread may call the table. SetDevice would count a reference each time.
inline void bind(KeelDevice* device) { KEEL_ACL(SetCurrentContext, device->context); }

// Null where this release of ACL has none.
const KeelVirtualMemory* virtual_memory(Side side);
size_t page_granularity(KeelDevice* device);

const KeelSymmetric* symmetric();

}  // namespace keel::ascend
