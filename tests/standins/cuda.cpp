// A strict stand-in for libcuda.so.1. With OLD it has no virtual memory, and the older timing function.

#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "chip.h"

namespace {

using chip::require;
using chip::Stream;

struct Event {
  int device;
  bool timing;
  chip::Record record;
};

struct Side {
  size_t x, y;
  int type;
  void *host, *device, *array;
  size_t pitch;
};

struct Rows {
  Side from, to;
  size_t width, height;
};

struct Location {
  int type;
  int id;
};

struct Properties {
  int type;
  int handle_types;
  Location location;
};

constexpr std::array kContexts{0, 1, 2, 3, 4, 5, 6, 7, 8};

int current() {
  require(!chip::in_callback(), "a host function makes no CUDA call");
  require(chip::context() != nullptr, "each thread must make a context current");
  return *chip::context();
}

Stream& own(Stream* stream) {
  require(stream != nullptr && stream->device == current(), "a stream is used in its own context");
  return *stream;
}

int given(void* memory, void** result) {
  *result = memory;
  return memory != nullptr ? 0 : 2;
}

}  // namespace

#define CUDA(name, ...) extern "C" __attribute__((visibility("default"))) int name(__VA_ARGS__)

CUDA(cuInit, unsigned /*flags*/) { return chip::device_count() == 0 ? 100 : 0; }
CUDA(cuGetErrorString, int error, const char** text) { return *text = error == 2 ? "out of memory" : "invalid", 0; }
CUDA(cuDeviceGetCount, int* count) { return *count = chip::device_count(), 0; }
CUDA(cuDeviceGet, int* device, int index) { return *device = index, index < chip::device_count() ? 0 : 101; }
CUDA(cuDeviceGetName, char* name, int size, int /*device*/) { return std::snprintf(name, size, "CUDA stand-in"), 0; }
CUDA(cuDeviceGetAttribute, int* value, int attribute, int /*device*/) { return *value = attribute == 102 ? 1 : 0, 0; }
CUDA(cuDevicePrimaryCtxRetain, const int** context, int device) { return *context = &kContexts.at(device), 0; }
CUDA(cuDevicePrimaryCtxRelease_v2, int /*device*/) { return 0; }
CUDA(cuCtxGetCurrent, const int** context) { return *context = chip::context(), 0; }
CUDA(cuCtxSetCurrent, const int* context) {
  require(!chip::in_callback(), "a host function makes no CUDA call");
  return chip::context() = context, 0;
}
CUDA(cuCtxGetStreamPriorityRange, int* least, int* greatest) { return current(), *least = 0, *greatest = -5, 0; }

CUDA(cuMemGetInfo_v2, size_t* free, size_t* total) {
  return *free = chip::free_bytes(current()), *total = chip::kCapacity, 0;
}
CUDA(cuMemAlloc_v2, void** address, size_t size) {
  return given(chip::allocate(current(), size, size < 4096 ? 256 : 0), address);
}
CUDA(cuMemFree_v2, void* address) { return current(), chip::free(address, false), 0; }
CUDA(cuMemFreeHost, void* address) { return current(), chip::free(address, true), 0; }

CUDA(cuMemHostAlloc, void** address, size_t size, unsigned flags) {
  require(current() >= 0 && (flags & 1) != 0, "pinned memory serves other contexts only with flag 1");
  return given(chip::allocate(chip::kHost, size, 0), address);
}

#ifndef OLD
CUDA(cuMemGetAllocationGranularity, size_t* size, const Properties* /*properties*/, int /*kind*/) {
  return *size = chip::kPage, 0;
}
CUDA(cuMemAddressReserve, void** address, size_t size, size_t /*alignment*/, void* /*hint*/, uint64_t /*flags*/) {
  return given(chip::reserve(size), address);
}
CUDA(cuMemAddressFree, void* address, size_t /*size*/) { return chip::unreserve(address), 0; }
CUDA(cuMemRelease, void* page) { return chip::destroy_page(page), 0; }
CUDA(cuMemMap, void* address, size_t size, size_t /*offset*/, void* page, uint64_t /*flags*/) {
  return chip::map(address, size, page, false), 0;
}
CUDA(cuMemUnmap, void* address, size_t size) { return chip::unmap(address, size), 0; }

CUDA(cuMemCreate, void** page, size_t size, const Properties* properties, uint64_t /*flags*/) {
  require(properties->type == 1 && properties->location.type == 1, "a location is a type and then an id");
  return given(chip::create_page(properties->location.id, size), page);
}

CUDA(cuMemSetAccess, void* address, size_t size, const int* access, size_t count) {
  require(count == 1 && access[0] == 1 && access[2] == 3, "access is for a device to read and write");
  return chip::grant_access(address, size, access[1]), 0;
}
#define cuEventElapsedTime cuEventElapsedTime_v2
#endif

CUDA(cuStreamCreateWithPriority, Stream** stream, unsigned flags, int /*priority*/) {
  require(flags == 1, "without flag 1, a stream waits for the default one");
  return *stream = new Stream(current()), 0;
}

CUDA(cuStreamDestroy_v2, Stream* stream) { return delete &own(stream), 0; }
CUDA(cuStreamQuery, Stream* stream) {
  if (chip::is_lost()) {
    return 719;
  }
  return own(stream).idle() ? 0 : 600;
}
CUDA(cuStreamSynchronize, Stream* stream) { return own(stream).wait(), 0; }
CUDA(cuLaunchHostFunc, Stream* stream, void (*function)(void*), void* argument) {
  return own(stream).push_callback(function, argument), 0;
}

CUDA(cuStreamWaitEvent, Stream* stream, Event* event, unsigned /*flags*/) {
  if (event->record.valid()) {
    own(stream).push([record = event->record] { record.wait(); });
  }
  return 0;
}

CUDA(cuEventCreate, Event** event, unsigned flags) {
  return *event = new Event{.device = current(), .timing = (flags & 2) == 0, .record = {}}, 0;
}
CUDA(cuEventDestroy_v2, Event* event) { return current(), delete event, 0; }
CUDA(cuEventQuery, Event* event) { return current(), chip::is_done(event->record) ? 0 : 600; }

CUDA(cuEventRecord, Event* event, Stream* stream) {
  require(event->device == stream->device, "an event is recorded in its own context");
  return event->record = chip::record_on(own(stream)), 0;
}

#define EXPANDED(name, ...) CUDA(name, __VA_ARGS__)
EXPANDED(cuEventElapsedTime, float* milliseconds, Event* start, Event* end) {
  if (!start->timing || !end->timing || !start->record.valid() || !end->record.valid()) {
    return 400;
  }
  if (!chip::is_done(start->record) || !chip::is_done(end->record)) {
    return 600;
  }
  return *milliseconds = static_cast<float>(end->record.get() - start->record.get()), 0;
}

CUDA(cuMemcpyAsync, void* to, const void* from, size_t size, Stream* stream) {
  require(chip::owner(to) == chip::kHost || chip::owner(from) == chip::kHost || chip::owner(to) == chip::owner(from),
          "a copy between devices needs both contexts");
  return own(stream).push_copy(to, from, size), 0;
}

CUDA(cuMemcpy2DAsync_v2, const Rows* request, Stream* stream) {
  const Rows rows = *request;
  require(rows.from.type == 1 && chip::is_pinned(rows.from.host) && rows.to.type == 2 &&
              chip::owner(rows.to.device) != chip::kHost,
          "the rows' types match their addresses");
  require(rows.width <= rows.to.pitch && rows.to.pitch == rows.from.pitch && rows.to.pitch < size_t{1} << 31,
          "a pitch holds a row, and is within the limit");
  own(stream).push([=] { chip::copy_rows(rows.to.device, rows.from.host, rows.width, rows.to.pitch, rows.height); });
  return 0;
}

CUDA(cuMemcpyPeerAsync, void* to, const int* target, const void* from, const int* source, size_t size, Stream* stream) {
  require(chip::owner(to) == *target && chip::owner(from) == *source, "each address goes with its own context");
  return own(stream).push_copy(to, from, size), 0;
}

CUDA(cuMemsetD8Async, void* to, unsigned char value, size_t size, Stream* stream) {
  return own(stream).push([=] { chip::copy(to, std::vector(size, value).data(), size); }), 0;
}
