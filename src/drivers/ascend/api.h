#pragma once

#include <cstdint>

#include "../common/library.h"

// The part of Ascend's ACL that Keel uses.
namespace keel::ascend {

// ACL's functions return these codes.
inline constexpr int kAlreadyStarted = 100002;
inline constexpr int kBadAllocation = 200000;
inline constexpr int kOutOfMemory = 207001;
inline constexpr int kNoDevice = 207004;

inline constexpr int kHugePagesFirst = 0;
inline constexpr int kHighBandwidthMemory = 1;
inline constexpr uint32_t kFastLaunchAndSync = 3;
inline constexpr uint32_t kWaitableAndQueryable = 1U | 2U;
inline constexpr uint32_t kTiming = 8;
inline constexpr uint32_t kBetweenProcesses = 0x40;  // Only such an event works across devices.
inline constexpr int kThisThread = 0;

// A stream is done at 0, but an event at 1.
inline constexpr int kStreamDone = 0;
inline constexpr int kEventDone = 1;

enum Side : int { kHost = 0, kDevice = 1 };  // NOLINT(performance-enum-size): ACL's is an int.

struct PageProperties {
  int handle_type = 0;
  int allocation_type = 0;
  int memory = 4;  // This asks for huge pages.
  uint32_t id = 0;
  Side side = kDevice;
  uint64_t reserved = 0;
};

static_assert(sizeof(PageProperties) == 32);

struct Api {
  driver::Library library{{"libacl_rt.so", "libascendcl.so"}, "install CANN 8.0 or later, and source its set_env.sh"};

#define KEEL_REQUIRED(name, ...) int (*name)(__VA_ARGS__) = library.required("aclrt" #name)
#define KEEL_OPTIONAL(name, ...) int (*name)(__VA_ARGS__) = library.optional("aclrt" #name)
  int (*Init)(const char*) = library.required("aclInit");
  const char* (*RecentError)() = library.required("aclGetRecentErrMsg");
  const char* (*ChipName)() = library.required("aclrtGetSocName");
  KEEL_REQUIRED(GetDeviceCount, uint32_t*);
  KEEL_REQUIRED(SetDevice, int32_t);
  KEEL_REQUIRED(ResetDevice, int32_t);
  KEEL_REQUIRED(GetCurrentContext, void**);
  KEEL_REQUIRED(SetCurrentContext, void*);
  KEEL_REQUIRED(GetMemInfo, int, size_t*, size_t*);
  KEEL_REQUIRED(DeviceCanAccessPeer, int32_t*, int32_t, int32_t);
  KEEL_REQUIRED(DeviceEnablePeerAccess, int32_t, uint32_t);
  KEEL_OPTIONAL(GetLastError, int);

  // The older function adds 32 bytes, which wastes a page but is otherwise the same.
  int (*Malloc)(void**, size_t, int) = library.required("aclrtMallocAlign32", "aclrtMalloc");
  KEEL_REQUIRED(Free, void*);
  KEEL_REQUIRED(MallocHost, void**, size_t);
  KEEL_REQUIRED(FreeHost, void*);

  KEEL_OPTIONAL(ReserveMemAddress, void**, size_t, size_t, void*, uint64_t);
  KEEL_OPTIONAL(ReleaseMemAddress, void*);
  KEEL_OPTIONAL(MallocPhysical, void**, size_t, const PageProperties*, uint64_t);
  KEEL_OPTIONAL(FreePhysical, void*);
  KEEL_OPTIONAL(MapMem, void*, size_t, size_t, void*, uint64_t);
  KEEL_OPTIONAL(UnmapMem, void*);
  KEEL_OPTIONAL(MemGetAllocationGranularity, PageProperties*, int, size_t*);

  KEEL_REQUIRED(CreateStreamWithConfig, void**, uint32_t, uint32_t);
  KEEL_REQUIRED(DestroyStream, void*);
  KEEL_REQUIRED(SynchronizeStream, void*);
  KEEL_REQUIRED(StreamQuery, void*, int*);
  KEEL_REQUIRED(StreamWaitEvent, void*, void*);

  int (*CreateEvent)(void**, uint32_t) = library.required("aclrtCreateEventExWithFlag", "aclrtCreateEventWithFlag");
  KEEL_OPTIONAL(IpcGetEventHandle, void*, void*);  // It is not called, but shows that such events exist.
  KEEL_REQUIRED(DestroyEvent, void*);
  KEEL_REQUIRED(RecordEvent, void*, void*);
  KEEL_REQUIRED(QueryEventStatus, void*, int*);
  KEEL_REQUIRED(EventElapsedTime, float*, void*, void*);

  KEEL_REQUIRED(Memcpy, void*, size_t, const void*, size_t, int);
  KEEL_REQUIRED(MemcpyAsync, void*, size_t, const void*, size_t, int, void*);
  KEEL_REQUIRED(Memcpy2d, void*, size_t, const void*, size_t, size_t, size_t, int);
  KEEL_REQUIRED(Memcpy2dAsync, void*, size_t, const void*, size_t, size_t, size_t, int, void*);
  KEEL_REQUIRED(MemsetAsync, void*, size_t, int32_t, size_t, void*);

  // A release has either the first of these, or the other four.
  KEEL_OPTIONAL(LaunchHostFunc, void*, void (*)(void*), void*);
  KEEL_OPTIONAL(LaunchCallback, void (*)(void*), void*, int, void*);
  KEEL_OPTIONAL(SubscribeReport, uint64_t, void*);
  KEEL_OPTIONAL(ProcessReport, int32_t);
  KEEL_OPTIONAL(UnSubscribeReport, uint64_t, void*);
#undef KEEL_REQUIRED
#undef KEEL_OPTIONAL
};

}  // namespace keel::ascend
