// The table over Ascend's ACL. It has not run on an NPU.

#include <cstdio>
#include <set>

#include "../common/adapters.h"
#include "stream.h"

KeelDevice::KeelDevice(int32_t index) : index(index) {
  using namespace keel::ascend;
  KEEL_ACL(SetDevice, index);
  KEEL_ACL(GetCurrentContext, &context);
}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only before there is a device.
KeelDevice::~KeelDevice() {
  using keel::ascend::api;
  api().SetCurrentContext(context);
  relays.clear();
  for (void* event : retired_events) {
    api().DestroyEvent(event);
  }
  api().ResetDevice(index);
}

namespace keel::ascend {

using driver::blocks;
using driver::Failure;
using driver::guarded;
using driver::quietly;
using driver::ready_if;

const Api& api() {
  static const auto* const instance = [] {
    auto loaded = std::make_unique<Api>();
    if (loaded->LaunchHostFunc == nullptr) {
      for (const char* name :
           {"aclrtLaunchCallback", "aclrtSubscribeReport", "aclrtProcessReport", "aclrtUnSubscribeReport"}) {
        loaded->library.required(name);
      }
    }
    if (const int result = loaded->Init(nullptr); result != 0 && result != kAlreadyStarted) {
      throw Failure(result == kNoDevice ? "ACL finds no device" : "aclInit gave error " + std::to_string(result));
    }
    return loaded.release();
  }();
  return *instance;
}

void check(int result, const char* function) {
  if (result != 0) {
    const char* text = api().RecentError();
    throw Failure(
        std::string(function) + " gave error " + std::to_string(result) + ": " + (text != nullptr ? text : "unknown"),
        result == kOutOfMemory || result == kBadAllocation ? KEEL_OUT_OF_MEMORY : KEEL_FAILED);
  }
}

namespace {

// Kernels may read this far past the end of a tensor.
constexpr uint64_t kBlockPadding = 32;

// Both addresses of a queued copy must be multiples of this.
constexpr uintptr_t kCopyAlignment = 64;

// How long a function that cannot queue its work waits, before Keel calls it again.
constexpr uint32_t kPatienceMs = 5;

void device_count(const KeelOptions* /*options*/, int32_t* count) {
  uint32_t found = 0;
  const int result = api().GetDeviceCount(&found);
  check(result == kNoDevice ? 0 : result, "aclrtGetDeviceCount");
  if (found == 0) {
    throw Failure("ACL finds no device");
  }
  *count = static_cast<int32_t>(found);
}

void device_open(const KeelOptions* /*options*/, int32_t index, KeelDevice** device) {
  *device = new KeelDevice(index);
}

std::pair<size_t, size_t> free_and_total(KeelDevice* device) {
  std::pair<size_t, size_t> bytes;
  bind(device);
  KEEL_ACL(GetMemInfo, kHighBandwidthMemory, &bytes.first, &bytes.second);
  return bytes;
}

void device_describe(KeelDevice* device, KeelDeviceInfo* info) {
  info->total_memory = free_and_total(device).second;
  const char* name = api().ChipName();
  std::snprintf(info->name, sizeof(info->name), "%s", name != nullptr ? name : "Ascend");
  info->page_granularity = page_granularity(device);
  info->block_padding = kBlockPadding;
}

void device_free_memory(KeelDevice* device, uint64_t* bytes) { *bytes = free_and_total(device).first; }

template <Side side>
void free_base(void* base) {
  side == kDevice ? KEEL_ACL(Free, base) : KEEL_ACL(FreeHost, base);
}

template <Side side>
void allocate(KeelDevice* device, size_t size, void** address) {
  const auto allocate_base = [](size_t bytes) {
    void* base = nullptr;
    side == kDevice ? KEEL_ACL(Malloc, &base, bytes, kHugePagesFirst) : KEEL_ACL(MallocHost, &base, bytes);
    return base;
  };
  bind(device);
  *address = blocks().allocate(device, size, allocate_base, free_base<side>);
}

template <Side side>
void free(KeelDevice* device, void* address, size_t /*size*/) {
  bind(device);
  free_base<side>(blocks().remove(address));
}

void stream_create(KeelDevice* device, int32_t /*priority*/, KeelStream** stream) { *stream = new KeelStream(device); }

KeelStatus stream_query(KeelStream* stream) { return ready_if(stream->idle()); }

KeelStatus stream_synchronize(KeelStream* stream, uint32_t timeout_ms) {
  return driver::poll(timeout_ms, [&] { return stream->idle(); });
}

KeelStatus stream_wait_event(KeelStream* stream, KeelEvent* event) {
  if (event->device != stream->device) {
    const auto is_over = [&] { return event->finished(); };
    return is_over() || event->hold_elsewhere(*stream) ? KEEL_OK : driver::poll(kPatienceMs, is_over);
  }
  if (const KeelEvent::Record record = event->latest()) {
    bind(stream->device);
    KEEL_ACL(StreamWaitEvent, stream->handle, record.get());
  }
  return KEEL_OK;
}

void stream_call(KeelStream* stream, KeelCallback callback, const void* payload, size_t size) {
  driver::call_with_copy(callback, payload, size, [&](auto run, void* argument) { stream->call(run, argument); });
}

void stream_native(KeelStream* stream, void** native) {
  bind(stream->device);
  *native = stream->handle;
}

void event_create(KeelDevice* device, int32_t timing, KeelEvent** event) {
  *event = new KeelEvent(device, timing != 0);
}

void event_record(KeelEvent* event, KeelStream* stream) { event->record(*stream); }

KeelStatus event_query(KeelEvent* event) { return ready_if(event->finished()); }

KeelStatus event_synchronize(KeelEvent* event, uint32_t timeout_ms) {
  return driver::poll(timeout_ms, [&] { return event->finished(); });
}

KeelStatus event_elapsed(KeelEvent* start, KeelEvent* end, double* milliseconds) {
  if (!start->finished() || !end->finished()) {
    return KEEL_NOT_READY;
  }
  float elapsed = 0;
  KEEL_ACL(EventElapsedTime, &elapsed, start->latest().get(), end->latest().get());
  *milliseconds = elapsed;
  return KEEL_OK;
}

// ACL's kinds start with host to host, and then come in the table's order.
int acl_kind(KeelCopyKind kind) { return kind + 1; }

// ACL needs access enabled in both directions, and only once.
void enable_peer_access(const void* to, const void* from) {
  static auto* const mutex = new std::mutex;
  static auto* const enabled = new std::set<std::pair<int32_t, int32_t>>;
  KeelDevice* first = blocks().owner(to);
  KeelDevice* second = blocks().owner(from);
  if (first == second || first == nullptr || second == nullptr) {
    return;
  }
  const std::scoped_lock lock(*mutex);
  for (const auto& [own, peer] : {std::pair(first, second), std::pair(second, first)}) {
    if (enabled->contains({own->index, peer->index})) {
      continue;
    }
    int32_t can = 0;
    bind(own);
    KEEL_ACL(DeviceCanAccessPeer, &can, own->index, peer->index);
    if (can == 0) {
      throw Failure("devices " + std::to_string(own->index) + " and " + std::to_string(peer->index) +
                    " cannot reach each other's memory: copy through the CPU");
    }
    KEEL_ACL(DeviceEnablePeerAccess, peer->index, 0);
    enabled->emplace(own->index, peer->index);
  }
}

void copy(KeelDevice* device, void* to, const void* from, size_t size, KeelCopyKind kind) {
  if (kind == KEEL_DEVICE_TO_DEVICE) {
    enable_peer_access(to, from);
  }
  bind(device);
  KEEL_ACL(Memcpy, to, size, from, size, acl_kind(kind));
}

bool can_queue_copy(const void* to, const void* from) {
  return (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % kCopyAlignment == 0;
}

KeelStatus copy_async(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind) {
  if (!can_queue_copy(to, from)) {
    const KeelStatus status = stream_synchronize(stream, kPatienceMs);
    if (status == KEEL_OK) {
      copy(stream->device, to, from, size, kind);
    }
    return status;
  }
  if (kind == KEEL_DEVICE_TO_DEVICE) {
    enable_peer_access(to, from);
  }
  bind(stream->device);
  KEEL_ACL(MemcpyAsync, to, size, from, size, acl_kind(kind), stream->handle);
  return KEEL_OK;
}

KeelStatus upload_rows(KeelStream* stream, void* to, const void* from, size_t width, size_t pitch, size_t rows) {
  const int kind = acl_kind(KEEL_HOST_TO_DEVICE);
  bind(stream->device);
  if (!can_queue_copy(to, from)) {
    const KeelStatus status = stream_synchronize(stream, kPatienceMs);
    if (status == KEEL_OK) {
      KEEL_ACL(Memcpy2d, to, pitch, from, pitch, width, rows, kind);
    }
    return status;
  }
  KEEL_ACL(Memcpy2dAsync, to, pitch, from, pitch, width, rows, kind, stream->handle);
  return KEEL_OK;
}

KeelDriver make_table() {
  return {
      .struct_size = sizeof(KeelDriver),
      .major = KEEL_DRIVER_MAJOR,
      .minor = KEEL_DRIVER_MINOR,
      .name = "ascend",
      .capabilities = 0,  // Between machines, SHMEM cannot add to a signal, which a barrier does.
      .last_error = driver::last_error,
      .device_count = guarded<device_count>,
      .device_open = guarded<device_open>,
      .device_close = [](KeelDevice* device) { delete device; },
      .device_describe = guarded<device_describe>,
      .device_free_memory = guarded<device_free_memory>,
      .memory_allocate = guarded<allocate<kDevice>>,
      .memory_free = quietly<free<kDevice>>,
      .pinned_allocate = guarded<allocate<kHost>>,
      .pinned_free = quietly<free<kHost>>,
      .stream_create = guarded<stream_create>,
      .stream_destroy = [](KeelStream* stream) { delete stream; },
      .stream_query = guarded<stream_query>,
      .stream_synchronize = guarded<stream_synchronize>,
      .stream_wait_event = guarded<stream_wait_event>,
      .stream_call = guarded<stream_call>,
      .event_create = guarded<event_create>,
      .event_destroy = [](KeelEvent* event) { delete event; },
      .event_record = guarded<event_record>,
      .event_query = guarded<event_query>,
      .event_synchronize = guarded<event_synchronize>,
      .event_elapsed = guarded<event_elapsed>,
      .copy = guarded<copy>,
      .copy_async = guarded<copy_async>,
      .virtual_memory = virtual_memory(kDevice),
      .pinned_virtual_memory = virtual_memory(kHost),
      .symmetric = symmetric(),
      .stream_native = guarded<stream_native>,
      .upload_rows = guarded<upload_rows>,
  };
}

}  // namespace
}  // namespace keel::ascend

const KeelDriver* keel_driver() {
  static const KeelDriver table = keel::ascend::make_table();
  return &table;
}
