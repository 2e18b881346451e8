#include "fake_driver.h"

#include <gtest/gtest.h>

#include "runtime/bytes.h"
#include "runtime/device.h"

namespace keel::test {
namespace {

struct FakeEvent {
  FakeDevice* device;
  FakeStream* stream = nullptr;
  uint64_t position = 0;
};

FakeDevice& fake(KeelDevice* device) { return *reinterpret_cast<FakeDevice*>(device); }
FakeStream& fake(KeelStream* stream) { return *reinterpret_cast<FakeStream*>(stream); }
FakeEvent& fake(KeelEvent* event) { return *reinterpret_cast<FakeEvent*>(event); }
uintptr_t number(void* address) { return reinterpret_cast<uintptr_t>(address); }

KeelStatus reach(FakeStream* stream, uint64_t position, bool may_advance) {
  if (stream != nullptr && may_advance && !stream->stuck) {
    stream->finished = std::max(stream->finished, position);
  }
  return stream == nullptr || stream->finished >= position ? KEEL_OK : KEEL_NOT_READY;
}

KeelStatus take(FakeDevice& device, size_t size) {
  if (device.should_fail() || size > device.capacity - device.used) {
    return KEEL_OUT_OF_MEMORY;
  }
  device.used += size;
  return KEEL_OK;
}

void* new_range(FakeDevice& device, size_t size) {
  const uintptr_t address = std::exchange(device.next_address, device.next_address + round_up(size, kGiB) + kGiB);
  device.ranges.emplace(address, size);
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void free_range(KeelDevice* device, void* address, size_t size) {
  EXPECT_EQ(fake(device).ranges.at(number(address)), size);
  const auto page = fake(device).mapped.lower_bound(number(address));
  EXPECT_TRUE(page == fake(device).mapped.end() || page->first >= number(address) + size);
  fake(device).ranges.erase(number(address));
}

constexpr KeelVirtualMemory kVirtualMemory{
    .struct_size = sizeof(KeelVirtualMemory),
    .range_reserve =
        [](KeelDevice* device, size_t size, void** address) {
          if (fake(device).should_fail()) {
            return KEEL_OUT_OF_MEMORY;
          }
          *address = new_range(fake(device), size);
          return KEEL_OK;
        },
    .range_free = free_range,
    .page_create = [](KeelDevice* device, size_t size, KeelPage**) { return take(fake(device), size); },
    .page_destroy = [](KeelDevice* device, KeelPage*, size_t size) { fake(device).used -= size; },
    .page_map =
        [](KeelDevice* device, void* address, size_t size, KeelPage*) {
          if (fake(device).should_fail()) {
            return KEEL_FAILED;
          }
          EXPECT_TRUE(fake(device).mapped.emplace(number(address), size).second);
          return KEEL_OK;
        },
    .page_unmap =
        [](KeelDevice* device, void* address, size_t size) {
          EXPECT_EQ(fake(device).mapped.at(number(address)), size);
          fake(device).mapped.erase(number(address));
          fake(device).on_release(number(address), size);
        },
};

KeelStatus memory_allocate(KeelDevice* device, size_t size, void** address) {
  const KeelStatus status = take(fake(device), size);
  if (status == KEEL_OK) {
    *address = new_range(fake(device), size);
  }
  return status;
}

void memory_free(KeelDevice* device, void* address, size_t size) {
  free_range(device, address, size);
  fake(device).used -= size;
  fake(device).on_release(number(address), size);
}

constexpr KeelDriver kDriver{
    .struct_size = sizeof(KeelDriver),
    .major = KEEL_DRIVER_MAJOR,
    .minor = KEEL_DRIVER_MINOR,
    .name = "fake",
    .capabilities = 0,
    .last_error = [] { return "the test asked for it"; },
    .device_count = [](const KeelOptions*, int32_t* count) { return *count = 1, KEEL_OK; },
    .device_open =
        [](const KeelOptions* options, int32_t, KeelDevice** device) {
          *device = reinterpret_cast<KeelDevice*>(new FakeDevice);
          fake(*device).capacity = options->device_memory;
          return KEEL_OK;
        },
    .device_close =
        [](KeelDevice* device) {
          EXPECT_TRUE(fake(device).used == 0 && fake(device).ranges.empty()) << "memory leaked";
          delete &fake(device);
        },
    .device_describe =
        [](KeelDevice* device, KeelDeviceInfo* info) {
          info->total_memory = fake(device).capacity;
          info->page_granularity = 2 * kMiB;
          return KEEL_OK;
        },
    .device_free_memory = [](KeelDevice* device,
                             uint64_t* bytes) { return *bytes = fake(device).capacity - fake(device).used, KEEL_OK; },
    .memory_allocate = memory_allocate,
    .memory_free = memory_free,
    .pinned_allocate = memory_allocate,
    .pinned_free = memory_free,
    .stream_create =
        [](KeelDevice*, int32_t, KeelStream** stream) {
          return *stream = reinterpret_cast<KeelStream*>(new FakeStream), KEEL_OK;
        },
    .stream_destroy = [](KeelStream* stream) { delete &fake(stream); },
    .stream_query = [](KeelStream* stream) { return reach(&fake(stream), fake(stream).queued, false); },
    .stream_synchronize = [](KeelStream* stream, uint32_t) { return reach(&fake(stream), fake(stream).queued, true); },
    .stream_wait_event = [](KeelStream*, KeelEvent*) { return ADD_FAILURE() << "a stream was made to wait", KEEL_OK; },
    .stream_call = [](KeelStream*, KeelCallback, const void*, size_t) { return KEEL_FAILED; },
    .event_create =
        [](KeelDevice* device, int32_t, KeelEvent** event) {
          return *event = reinterpret_cast<KeelEvent*>(new FakeEvent{.device = &fake(device)}), KEEL_OK;
        },
    .event_destroy = [](KeelEvent* event) { delete &fake(event); },
    .event_record =
        [](KeelEvent* event, KeelStream* stream) {
          if (fake(event).device->should_fail()) {
            return KEEL_FAILED;
          }
          fake(event).stream = &fake(stream);
          fake(event).position = fake(stream).queued;
          return KEEL_OK;
        },
    .event_query =
        [](KeelEvent* event) {
          ++fake(event).device->event_queries;
          return reach(fake(event).stream, fake(event).position, false);
        },
    .event_synchronize = [](KeelEvent* event,
                            uint32_t) { return reach(fake(event).stream, fake(event).position, true); },
    .event_elapsed = [](KeelEvent*, KeelEvent*, double*) { return KEEL_FAILED; },
    .copy = [](KeelDevice*, void*, const void*, size_t, KeelCopyKind) { return KEEL_FAILED; },
    .copy_async = [](KeelStream*, void*, const void*, size_t, KeelCopyKind) { return KEEL_FAILED; },
    .virtual_memory = &kVirtualMemory,
    .pinned_virtual_memory = nullptr,
    .symmetric = nullptr,
    .stream_native = nullptr,
    .upload_rows = nullptr,
};

}  // namespace

const KeelDriver& fake_driver(bool virtual_memory) {
  static constexpr KeelDriver kPlain = [] {
    KeelDriver table = kDriver;
    table.virtual_memory = nullptr;
    return table;
  }();
  return virtual_memory ? kDriver : kPlain;
}

FakeDevice& FakeDevice::of(const Device& device) { return fake(device.handle()); }

}  // namespace keel::test
