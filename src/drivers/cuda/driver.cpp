// The table over the CUDA driver API. It has run on one GPU, and never on several.

#include "../common/adapters.h"
#include "device.h"

struct KeelEvent {
  KeelDevice* device;
  void* handle;
};

namespace keel::cuda {

using driver::blocks;
using driver::Failure;
using driver::guarded;
using driver::quietly;
using driver::ready_if;

const Api& api() {
  static const auto* const instance = [] {
    auto loaded = std::make_unique<Api>();
    if (const int result = loaded->cuInit(0); result == kNoDevice) {
      throw Failure("CUDA finds no device");
    } else if (result != 0) {  // NOLINT(readability-else-after-return): it needs the result.
      throw Failure(result == kStubLibrary ? "libcuda.so.1 is the toolkit's stub, not NVIDIA's GPU driver"
                                           : "cuInit gave error " + std::to_string(result));
    }
    return loaded.release();
  }();
  return *instance;
}

void check(int result, const char* function) {
  if (result != 0) {
    const char* text = nullptr;
    api().cuGetErrorString(result, &text);
    throw Failure(
        std::string(function) + " gave error " + std::to_string(result) + ": " + (text != nullptr ? text : "unknown"),
        result == kOutOfMemory ? KEEL_OUT_OF_MEMORY : KEEL_FAILED);
  }
}

namespace {

bool is_done(int result, const char* function) {
  check(result == kNotReady ? 0 : result, function);
  return result == 0;
}

void device_count(const KeelOptions* /*options*/, int32_t* count) {
  KEEL_CUDA(cuDeviceGetCount, count);
  if (*count == 0) {
    throw Failure("CUDA finds no device");
  }
}

void device_open(const KeelOptions* /*options*/, int32_t index, KeelDevice** opened) {
  auto device = std::make_unique<KeelDevice>();
  KEEL_CUDA(cuDeviceGet, &device->ordinal, index);
  KEEL_CUDA(cuDevicePrimaryCtxRetain, &device->context, device->ordinal);
  try {
    const Binding binding(device.get());
    KEEL_CUDA(cuStreamCreateWithPriority, &device->own_stream, kIndependentStream, 0);
  } catch (...) {
    api().cuDevicePrimaryCtxRelease_v2(device->ordinal);
    throw;
  }
  *opened = device.release();
}

void device_close(KeelDevice* device) {
  const std::unique_ptr<KeelDevice> owned(device);
  const Binding binding(device);
  KEEL_CUDA(cuStreamDestroy_v2, device->own_stream);
  KEEL_CUDA(cuDevicePrimaryCtxRelease_v2, device->ordinal);
}

std::pair<size_t, size_t> free_and_total(KeelDevice* device) {
  std::pair<size_t, size_t> bytes;
  const Binding binding(device);
  KEEL_CUDA(cuMemGetInfo_v2, &bytes.first, &bytes.second);
  return bytes;
}

void device_describe(KeelDevice* device, KeelDeviceInfo* info) {
  KEEL_CUDA(cuDeviceGetName, info->name, sizeof(info->name), device->ordinal);
  info->total_memory = free_and_total(device).second;
  info->page_granularity = virtual_memory() != nullptr ? page_granularity(device) : 0;
}

void device_free_memory(KeelDevice* device, uint64_t* bytes) { *bytes = free_and_total(device).first; }

void memory_allocate(KeelDevice* device, size_t size, void** address) {
  const auto allocate = [](size_t bytes) {
    Address base = 0;
    KEEL_CUDA(cuMemAlloc_v2, &base, bytes);
    return pointer(base);
  };
  const Binding binding(device);
  *address = blocks().allocate(device, size, allocate, [](void* base) { KEEL_CUDA(cuMemFree_v2, number(base)); });
}

void memory_free(KeelDevice* device, void* address, size_t /*size*/) {
  const Binding binding(device);
  KEEL_CUDA(cuMemFree_v2, number(blocks().remove(address)));
}

void pinned_allocate(KeelDevice* device, size_t size, void** address) {
  const auto allocate = [](size_t bytes) {
    void* base = nullptr;
    KEEL_CUDA(cuMemHostAlloc, &base, bytes, kForAllContexts);
    return base;
  };
  const Binding binding(device);
  *address = blocks().allocate(nullptr, size, allocate, [](void* base) { KEEL_CUDA(cuMemFreeHost, base); });
}

void pinned_free(KeelDevice* device, void* address, size_t /*size*/) {
  const Binding binding(device);
  KEEL_CUDA(cuMemFreeHost, blocks().remove(address));
}

void stream_create(KeelDevice* device, int32_t priority, KeelStream** stream) {
  int least = 0;
  int greatest = 0;
  void* handle = nullptr;
  const Binding binding(device);
  KEEL_CUDA(cuCtxGetStreamPriorityRange, &least, &greatest);
  KEEL_CUDA(cuStreamCreateWithPriority, &handle, kIndependentStream, priority < 0 ? greatest : least);
  *stream = new KeelStream{.device = device, .handle = handle};
}

void stream_destroy(KeelStream* stream) {
  const std::unique_ptr<KeelStream> owned(stream);
  const Binding binding(stream->device);
  KEEL_CUDA(cuStreamDestroy_v2, stream->handle);
}

KeelStatus stream_query(KeelStream* stream) {
  const Binding binding(stream->device);
  return ready_if(is_done(api().cuStreamQuery(stream->handle), "cuStreamQuery"));
}

KeelStatus stream_synchronize(KeelStream* stream, uint32_t timeout_ms) {
  return driver::poll(timeout_ms, [&] { return stream_query(stream) == KEEL_OK; });
}

void stream_wait_event(KeelStream* stream, KeelEvent* event) {
  const Binding binding(stream->device);
  KEEL_CUDA(cuStreamWaitEvent, stream->handle, event->handle, 0);
}

void stream_call(KeelStream* stream, KeelCallback callback, const void* payload, size_t size) {
  const Binding binding(stream->device);
  driver::call_with_copy(callback, payload, size,
                         [&](auto run, void* argument) { KEEL_CUDA(cuLaunchHostFunc, stream->handle, run, argument); });
}

void stream_native(KeelStream* stream, void** native) {
  KEEL_CUDA(cuCtxSetCurrent, stream->device->context);  // It stays current, for the kernel library.
  *native = stream->handle;
}

void event_create(KeelDevice* device, int32_t timing, KeelEvent** event) {
  void* handle = nullptr;
  const Binding binding(device);
  KEEL_CUDA(cuEventCreate, &handle, timing != 0 ? 0 : kNoTiming);
  *event = new KeelEvent{.device = device, .handle = handle};
}

void event_destroy(KeelEvent* event) {
  const std::unique_ptr<KeelEvent> owned(event);
  const Binding binding(event->device);
  KEEL_CUDA(cuEventDestroy_v2, event->handle);
}

void event_record(KeelEvent* event, KeelStream* stream) {
  const Binding binding(event->device);
  KEEL_CUDA(cuEventRecord, event->handle, stream->handle);
}

KeelStatus event_query(KeelEvent* event) {
  const Binding binding(event->device);
  return ready_if(is_done(api().cuEventQuery(event->handle), "cuEventQuery"));
}

KeelStatus event_synchronize(KeelEvent* event, uint32_t timeout_ms) {
  return driver::poll(timeout_ms, [&] { return event_query(event) == KEEL_OK; });
}

KeelStatus event_elapsed(KeelEvent* start, KeelEvent* end, double* milliseconds) {
  float elapsed = 0;
  const Binding binding(start->device);
  if (!is_done(api().cuEventElapsedTime(&elapsed, start->handle, end->handle), "cuEventElapsedTime")) {
    return KEEL_NOT_READY;
  }
  *milliseconds = elapsed;
  return KEEL_OK;
}

// Mapped pages are open only to their own device, so a copy between two must name both contexts.
void copy_async(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind) {
  KeelDevice* target = kind == KEEL_DEVICE_TO_DEVICE ? blocks().owner(to) : nullptr;
  KeelDevice* source = kind == KEEL_DEVICE_TO_DEVICE ? blocks().owner(from) : nullptr;
  const Binding binding(stream->device);
  if (target != nullptr && source != nullptr && target != source) {
    KEEL_CUDA(cuMemcpyPeerAsync, number(to), target->context, number(from), source->context, size, stream->handle);
  } else {
    KEEL_CUDA(cuMemcpyAsync, number(to), number(from), size, stream->handle);
  }
}

void copy(KeelDevice* device, void* to, const void* from, size_t size, KeelCopyKind kind) {
  KeelStream own{.device = device, .handle = device->own_stream};
  const Binding binding(device);
  copy_async(&own, to, from, size, kind);
  KEEL_CUDA(cuStreamSynchronize, own.handle);
}

void upload_rows(KeelStream* stream, void* to, const void* from, size_t width, size_t pitch, size_t rows) {
  const RowCopy request{.from = {.type = kHostMemory, .host = from, .pitch = pitch},
                        .to = {.type = kDeviceMemory, .device = number(to), .pitch = pitch},
                        .width = width,
                        .height = rows};
  const Binding binding(stream->device);
  KEEL_CUDA(cuMemcpy2DAsync_v2, &request, stream->handle);
}

KeelDriver make_table() {
  return {
      .struct_size = sizeof(KeelDriver),
      .major = KEEL_DRIVER_MAJOR,
      .minor = KEEL_DRIVER_MINOR,
      .name = "cuda",
      .capabilities = KEEL_SYMMETRIC_ACROSS_MACHINES,
      .last_error = driver::last_error,
      .device_count = guarded<device_count>,
      .device_open = guarded<device_open>,
      .device_close = quietly<device_close>,
      .device_describe = guarded<device_describe>,
      .device_free_memory = guarded<device_free_memory>,
      .memory_allocate = guarded<memory_allocate>,
      .memory_free = quietly<memory_free>,
      .pinned_allocate = guarded<pinned_allocate>,
      .pinned_free = quietly<pinned_free>,
      .stream_create = guarded<stream_create>,
      .stream_destroy = quietly<stream_destroy>,
      .stream_query = guarded<stream_query>,
      .stream_synchronize = guarded<stream_synchronize>,
      .stream_wait_event = guarded<stream_wait_event>,
      .stream_call = guarded<stream_call>,
      .event_create = guarded<event_create>,
      .event_destroy = quietly<event_destroy>,
      .event_record = guarded<event_record>,
      .event_query = guarded<event_query>,
      .event_synchronize = guarded<event_synchronize>,
      .event_elapsed = guarded<event_elapsed>,
      .copy = guarded<copy>,
      .copy_async = guarded<copy_async>,
      .virtual_memory = virtual_memory(),
      .pinned_virtual_memory = nullptr,  // What access host pages need is not documented well enough to write blind.
      .symmetric = symmetric(),
      .stream_native = guarded<stream_native>,
      .upload_rows = guarded<upload_rows>,
  };
}

}  // namespace
}  // namespace keel::cuda

const KeelDriver* keel_driver() {
  static const KeelDriver table = keel::cuda::make_table();
  return &table;
}
