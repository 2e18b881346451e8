// The host driver's table: a device made of worker threads and anonymous memory.

#include <keel/driver.h>

#include <cstdio>
#include <cstring>

#include "event.h"
#include "slabs.h"
#include "table.h"

struct KeelEvent : keel::host::Event {
  using Event::Event;
};

namespace keel::host {
namespace {

using std::chrono::milliseconds;

KeelStatus device_count(const KeelOptions* options, int32_t* count) {
  *count = options->device_count > 0 ? options->device_count : 1;
  return KEEL_OK;
}

KeelStatus device_open(const KeelOptions* options, int32_t index, KeelDevice** device) {
  int32_t count = 0;
  device_count(options, &count);
  if (index < 0 || index >= count) {
    return fail(KEEL_INVALID_ARGUMENT, "no device has this index");
  }
  *device = new KeelDevice{Capacity(options->device_memory != 0 ? options->device_memory : machine_memory())};
  return KEEL_OK;
}

KeelStatus device_describe(KeelDevice* device, KeelDeviceInfo* info) {
  std::snprintf(info->name, sizeof(info->name), "Keel host device");
  info->total_memory = device->capacity.total();
  info->page_granularity = kPageSize;
  info->lock_limit = lock_limit();
  return KEEL_OK;
}

KeelStatus device_free_memory(KeelDevice* device, uint64_t* bytes) {
  *bytes = device->capacity.available();
  return KEEL_OK;
}

// Device memory and pinned memory differ only in whose capacity they count against, and in how they are mapped.
template <Memory kind>
struct MemoryOf {
  static Capacity& capacity(KeelDevice* device) {
    // A dry run does not write its large pinned blocks, and asks about another machine than this one.
    static Capacity pinned(
        std::getenv("_KEEL_DRY_RUN") != nullptr ? UINT64_MAX : machine_memory());  // NOLINT(concurrency-mt-unsafe)
    return kind == Memory::kDevice ? device->capacity : pinned;
  }

  static KeelStatus range_reserve(KeelDevice* /*device*/, size_t size, void** address) {
    *address = reserve(size, kind);
    return KEEL_OK;
  }

  // A page is only its share of the capacity: the kernel finds the memory when a mapping is first touched.
  static KeelStatus page_create(KeelDevice* device, size_t size, KeelPage** page) {
    *page = nullptr;
    return capacity(device).take(size) ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "that would exceed the capacity");
  }

  static KeelStatus page_map(KeelDevice* /*device*/, void* address, size_t size, KeelPage* /*page*/) {
    commit(address, size, kind);
    return KEEL_OK;
  }

  static bool is_small(size_t size) { return kind == Memory::kPinned && size <= Slabs::kLargest; }

  static KeelStatus allocate(KeelDevice* device, size_t size, void** address) {
    KeelPage* page = nullptr;
    if (const KeelStatus status = page_create(device, size, &page); status != KEEL_OK) {
      return status;
    }
    try {
      *address = is_small(size) ? Slabs::instance().take(size) : map(size, kind);
    } catch (...) {
      capacity(device).give_back(size);
      throw;
    }
    return KEEL_OK;
  }

  static void free(KeelDevice* device, void* address, size_t size) {
    is_small(size) ? Slabs::instance().give_back(address) : release(address, size);
    capacity(device).give_back(size);
  }

  static constexpr KeelVirtualMemory kPages{
      .struct_size = sizeof(KeelVirtualMemory),
      .range_reserve = guarded<range_reserve>,
      .range_free = [](KeelDevice*, void* address, size_t size) { release(address, size); },
      .page_create = guarded<page_create>,
      .page_destroy = [](KeelDevice* device, KeelPage*, size_t size) { capacity(device).give_back(size); },
      .page_map = guarded<page_map>,
      .page_unmap = [](KeelDevice*, void* address, size_t size) { decommit(address, size); },
  };
};

using DeviceMemory = MemoryOf<Memory::kDevice>;
using PinnedMemory = MemoryOf<Memory::kPinned>;

KeelStatus stream_create(KeelDevice* /*device*/, int32_t /*priority*/, KeelStream** stream) {
  *stream = new KeelStream;
  return KEEL_OK;
}

KeelStatus stream_synchronize(KeelStream* stream, uint32_t timeout_ms) {
  return ready_if(stream->mark().wait(milliseconds(timeout_ms)));
}

KeelStatus stream_wait_event(KeelStream* stream, KeelEvent* event) {
  const Mark mark = event->mark();
  return ready_if(mark.reached() || stream->contains(mark) ||
                  stream->push_owned([mark] { mark.finished->wait(mark.position); }));
}

KeelStatus stream_call(KeelStream* stream, KeelCallback callback, const void* payload, size_t size) {
  return ready_if(stream->push(callback, payload, size));
}

KeelStatus event_create(KeelDevice* /*device*/, int32_t timing, KeelEvent** event) {
  *event = new KeelEvent(timing != 0);
  return KEEL_OK;
}

KeelStatus event_record(KeelEvent* event, KeelStream* stream) { return ready_if(event->record(*stream)); }

KeelStatus event_synchronize(KeelEvent* event, uint32_t timeout_ms) {
  return ready_if(event->mark().wait(milliseconds(timeout_ms)));
}

KeelStatus event_elapsed(KeelEvent* start, KeelEvent* end, double* elapsed_ms) {
  if (!start->timed() || !end->timed()) {
    return fail(KEEL_INVALID_ARGUMENT, "both events must have timing and have been recorded");
  }
  const auto from = start->time();
  const auto to = end->time();
  if (!from || !to) {
    return KEEL_NOT_READY;
  }
  *elapsed_ms = std::chrono::duration<double, std::milli>(*to - *from).count();
  return KEEL_OK;
}

KeelStatus copy(KeelDevice* /*device*/, void* to, const void* from, size_t size, KeelCopyKind /*kind*/) {
  std::memcpy(to, from, size);
  return KEEL_OK;
}

KeelStatus copy_async(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind /*kind*/) {
  return ready_if(stream->push([=] { std::memcpy(to, from, size); }));
}

constexpr KeelDriver kDriver{
    .struct_size = sizeof(KeelDriver),
    .major = KEEL_DRIVER_MAJOR,
    .minor = KEEL_DRIVER_MINOR,
    .name = "host",
    .capabilities = KEEL_HOST_ADDRESSABLE,
    .last_error = driver::last_error,
    .device_count = device_count,
    .device_open = guarded<device_open>,
    .device_close = [](KeelDevice* device) { delete device; },
    .device_describe = guarded<device_describe>,
    .device_free_memory = device_free_memory,
    .memory_allocate = guarded<DeviceMemory::allocate>,
    .memory_free = DeviceMemory::free,
    .pinned_allocate = guarded<PinnedMemory::allocate>,
    .pinned_free = PinnedMemory::free,
    .stream_create = guarded<stream_create>,
    .stream_destroy = [](KeelStream* stream) { delete stream; },
    .stream_query = [](KeelStream* stream) { return ready_if(stream->idle()); },
    .stream_synchronize = guarded<stream_synchronize>,
    .stream_wait_event = guarded<stream_wait_event>,
    .stream_call = guarded<stream_call>,
    .event_create = guarded<event_create>,
    .event_destroy = [](KeelEvent* event) { delete event; },
    .event_record = guarded<event_record>,
    .event_query = [](KeelEvent* event) { return ready_if(event->reached()); },
    .event_synchronize = guarded<event_synchronize>,
    .event_elapsed = guarded<event_elapsed>,
    .copy = copy,
    .copy_async = guarded<copy_async>,
    .virtual_memory = &DeviceMemory::kPages,
    .pinned_virtual_memory = &PinnedMemory::kPages,
    .symmetric = &kSymmetric,
    .stream_native = nullptr,
    .upload_rows = nullptr,
};

}  // namespace
}  // namespace keel::host

const KeelDriver* keel_driver() { return &keel::host::kDriver; }
