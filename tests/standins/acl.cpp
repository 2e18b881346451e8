// A strict stand-in for Ascend's libacl_rt.so. With OLD it lacks every function that older releases may lack, and host
// pages.

#include <pthread.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "chip.h"

namespace {

using chip::require;
using chip::Stream;

struct Event {
  int device;
  uint32_t flags;
  chip::Record record;
};

struct Properties {
  int handle_type;
  int allocation_type;
  int memory;
  uint32_t id;
  int side;
};

constexpr int kOutOfMemory = 207001;
constexpr uint32_t kBetweenProcesses = 0x40;

constinit std::array<std::array<std::atomic<bool>, 9>, 9> g_reaches{};

constexpr std::array kContexts{0, 1, 2, 3, 4, 5, 6, 7, 8};

int current() {
  require(!chip::in_callback(), "a callback makes no ACL call");
  require(chip::context() != nullptr, "each thread must set its device or context");
  return *chip::context();
}

Stream& own(Stream* stream) {
  require(stream != nullptr && stream->device == current(), "a stream is used in its own context");
  return *stream;
}

int given(void* memory, void** result) {
  *result = memory;
  return memory != nullptr ? 0 : kOutOfMemory;
}

int allocate(int device, size_t size, void** address) {
  require(size != 0, "a size of 0 is an error");
  return given(chip::allocate(device, size, size < 4096 ? 64 : 0), address);
}

void check_copy(const void* to, size_t room, const void* from, size_t size, int kind) {
  require(size != 0 && size <= room, "a copy has a size, and fits");
  require(kind == (chip::owner(to) != chip::kHost ? 1 : 0) + (chip::owner(from) != chip::kHost ? 2 : 0) && kind != 0,
          "a copy's kind matches its addresses, and is not host to host");
  const int target = chip::owner(to);
  const int source = chip::owner(from);
  require(kind != 3 || target == source || (g_reaches.at(target).at(source) && g_reaches.at(source).at(target)),
          "a copy between devices needs peer access both ways");
}

void check_rows(const void* to, size_t pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                int kind) {
  check_copy(to, pitch, from, width, kind);
  require(pitch == from_pitch && width <= 5'000'000 && rows <= 5'000'000, "rows are within the limits");
}

}  // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define ACL(name, ...) EXPORTED int aclrt##name(__VA_ARGS__)

EXPORTED int aclInit(const char* /*config*/) { return 100002; }  // As if another library had been first.
EXPORTED const char* aclGetRecentErrMsg() { return "the stand-in refused"; }
EXPORTED const char* aclrtGetSocName() { return "Ascend stand-in"; }
ACL(GetDeviceCount, uint32_t* count) { return *count = chip::device_count(), *count != 0 ? 0 : 207004; }
ACL(SetDevice, int32_t device) {
  return device < chip::device_count() ? (chip::context() = &kContexts.at(device), 0) : 107001;
}
ACL(ResetDevice, int32_t /*device*/) { return chip::context() = nullptr, 0; }
ACL(GetCurrentContext, const int** context) { return current(), *context = chip::context(), 0; }
ACL(SetCurrentContext, const int* context) { return chip::context() = context, current(), 0; }
ACL(GetMemInfo, int /*kind*/, size_t* free, size_t* total) {
  return *free = chip::free_bytes(current()), *total = chip::kCapacity, 0;
}

ACL(DeviceCanAccessPeer, int32_t* can, int32_t device, int32_t peer) {
  return *can = device != peer && !chip::has("STANDIN_NO_PEERS") ? 1 : 0, 0;
}
ACL(DeviceEnablePeerAccess, int32_t peer, uint32_t flags) {
  require(flags == 0 && peer != current() && !chip::has("STANDIN_NO_PEERS"),
          "peer access is for a device that can have it");
  return g_reaches.at(current()).at(peer) = true, 0;
}

ACL(Malloc, void** address, size_t size, int /*policy*/) { return allocate(current(), size + 32, address); }
ACL(Free, void* address) { return current(), chip::free(address, false), 0; }
ACL(MallocHost, void** address, size_t size) { return current(), allocate(chip::kHost, size, address); }
ACL(FreeHost, void* address) { return current(), chip::free(address, true), 0; }

ACL(ReserveMemAddress, void** address, size_t size, size_t /*alignment*/, void* /*hint*/, uint64_t /*flags*/) {
  return current(), given(chip::reserve(size), address);
}
ACL(ReleaseMemAddress, void* address) { return current(), chip::unreserve(address), 0; }
ACL(FreePhysical, void* page) { return current(), chip::destroy_page(page), 0; }
ACL(MapMem, void* address, size_t size, size_t /*offset*/, void* page, uint64_t /*flags*/) {
  return current(), chip::map(address, size, page, true), 0;
}
ACL(UnmapMem, void* address) { return current(), chip::unmap(address, 0), 0; }

ACL(MallocPhysical, void** page, size_t size, const Properties* properties, uint64_t /*flags*/) {
  require(properties->memory == 4 && static_cast<int>(properties->id) == (properties->side == 1 ? current() : 0),
          "a location is an id and then a type");
#ifdef OLD
  if (properties->side == 0) {
    return 207000;
  }
#endif
  return given(chip::create_page(properties->side == 1 ? current() : chip::kHost, size), page);
}

ACL(CreateStreamWithConfig, Stream** stream, uint32_t /*priority*/, uint32_t /*flags*/) {
  return *stream = new Stream(current()), 0;
}
ACL(DestroyStream, Stream* stream) { return delete &own(stream), 0; }
ACL(SynchronizeStream, Stream* stream) { return own(stream).wait(), 0; }
ACL(StreamQuery, Stream* stream, int* status) { return *status = own(stream).idle() ? 0 : 1, 0; }

ACL(StreamWaitEvent, Stream* stream, Event* event) {
  require((event->flags & (1U | kBetweenProcesses)) != 0 && event->record.valid(),
          "an event can be waited for only with flag 1, once recorded");
  require(event->device == stream->device || event->flags == kBetweenProcesses,
          "an ordinary event does not work across devices");
  return own(stream).push([record = event->record] { record.wait(); }), 0;
}

ACL(CreateEventWithFlag, Event** event, uint32_t flags) {
  if ((flags & kBetweenProcesses) != 0) {
    return 107000;
  }
  return *event = new Event{.device = current(), .flags = flags, .record = {}}, 0;
}
ACL(RecordEvent, Event* event, Stream* stream) { return event->record = chip::record_on(own(stream)), 0; }
ACL(QueryEventStatus, Event* event, int* status) {
  return current(), *status = chip::is_done(event->record) ? 1 : 0, 0;
}

ACL(DestroyEvent, Event* event) {
  require(current() >= 0 && chip::is_done(event->record), "an event is destroyed only once it has finished");
  return delete event, 0;
}

ACL(EventElapsedTime, float* milliseconds, Event* start, Event* end) {
  if (start == nullptr || end == nullptr || (start->flags & end->flags & 8) == 0) {
    return 107000;
  }
  return *milliseconds = static_cast<float>(end->record.get() - start->record.get()), 0;
}

ACL(Memcpy, void* to, size_t room, const void* from, size_t size, int kind) {
  return current(), check_copy(to, room, from, size, kind), chip::copy(to, from, size), 0;
}

ACL(MemcpyAsync, void* to, size_t room, const void* from, size_t size, int kind, Stream* stream) {
  check_copy(to, room, from, size, kind);
  require((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 64 == 0,
          "a queued copy's addresses are aligned to 64 bytes");
  require(kind == 3 || chip::is_pinned(kind == 1 ? from : to), "with pageable memory a copy would block");
  return own(stream).push_copy(to, from, size), 0;
}

ACL(Memcpy2d, void* to, size_t pitch, const void* from, size_t from_pitch, size_t width, size_t rows, int kind) {
  check_rows(to, pitch, from, from_pitch, width, rows, kind);
  return current(), chip::copy_rows(to, from, width, pitch, rows), 0;
}

ACL(Memcpy2dAsync, void* to, size_t pitch, const void* from, size_t from_pitch, size_t width, size_t rows, int kind,
    Stream* stream) {
  check_rows(to, pitch, from, from_pitch, width, rows, kind);
  require((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 64 == 0 && chip::is_pinned(from),
          "queued rows are aligned to 64 bytes, and pinned");
  return own(stream).push([=] { chip::copy_rows(to, from, width, pitch, rows); }), 0;
}

ACL(MemsetAsync, void* to, size_t /*room*/, int32_t value, size_t size, Stream* stream) {
  return own(stream).push([=] { chip::copy(to, std::vector(size, static_cast<uint8_t>(value)).data(), size); }), 0;
}

#ifndef OLD
ACL(MallocAlign32, void** address, size_t size, int /*policy*/) { return allocate(current(), size, address); }
ACL(MemGetAllocationGranularity, Properties* /*properties*/, int /*kind*/, size_t* size) {
  return *size = chip::kPage, 0;
}
ACL(CreateEventExWithFlag, Event** event, uint32_t flags) {
  return *event = new Event{.device = current(), .flags = flags, .record = {}}, 0;
}
ACL(IpcGetEventHandle, Event* /*event*/, void* /*handle*/) { return 207000; }
ACL(GetLastError, int /*level*/) { return std::exchange(chip::last_error(), 0); }
ACL(LaunchHostFunc, Stream* stream, void (*function)(void*), void* argument) {
  return own(stream).push_callback(function, argument), 0;
}
#else
namespace {

struct Reports {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<Stream*, uint64_t> threads;
  std::multimap<uint64_t, std::packaged_task<void()> > due;
};

Reports& reports() {
  static auto* const instance = new Reports;
  return *instance;
}

}  // namespace

ACL(SubscribeReport, uint64_t thread, Stream* stream) {
  const std::scoped_lock lock(reports().mutex);
  return reports().threads[&own(stream)] = thread, 0;
}

ACL(UnSubscribeReport, uint64_t /*thread*/, Stream* stream) {
  const std::scoped_lock lock(reports().mutex);
  return reports().threads.erase(&own(stream)), 0;
}

ACL(LaunchCallback, void (*function)(void*), void* argument, int block, Stream* stream) {
  const std::scoped_lock lock(reports().mutex);
  require(block == 1 && reports().threads.contains(stream),
          "a callback blocks its stream, and needs a subscribed thread");
  own(stream).push([=, thread = reports().threads[stream]] {
    std::unique_lock held(reports().mutex);
    const auto done =
        reports().due.emplace(thread, [=] { chip::run_callback(function, argument); })->second.get_future();
    held.unlock();
    reports().changed.notify_all();
    done.wait();
  });
  return 0;
}

ACL(ProcessReport, int32_t timeout_ms) {
  current();
  std::unique_lock lock(reports().mutex);
  if (!reports().changed.wait_for(lock, std::chrono::milliseconds(timeout_ms),
                                  [] { return reports().due.contains(pthread_self()); })) {
    return 107012;
  }
  const auto task = reports().due.extract(pthread_self());
  lock.unlock();
  return task.mapped()(), 0;
}
#endif
