#pragma once

#include <array>
#include <cstdint>

#include "../common/library.h"

// The part of the CUDA driver API that Keel uses. A test checks every declaration against the toolkit's cuda.h.
namespace keel::cuda {

using Address = uint64_t;
using Page = uint64_t;

// CUDA's functions return these codes.
inline constexpr int kOutOfMemory = 2;
inline constexpr int kStubLibrary = 34;
inline constexpr int kNoDevice = 100;
inline constexpr int kNotReady = 600;

inline constexpr int kHasVirtualMemory = 102;  // This is a device attribute.
inline constexpr unsigned kForAllContexts = 1;
inline constexpr unsigned kIndependentStream = 1;
inline constexpr unsigned kNoTiming = 2;
inline constexpr int kHostMemory = 1;
inline constexpr int kDeviceMemory = 2;

struct Location {
  int type = 1;  // The location is a device.
  int id = 0;
};

struct PageProperties {
  int type = 1;  // The page cannot migrate.
  int handle_types = 0;
  Location location;
  void* windows_only = nullptr;
  std::array<uint8_t, 8> flags{};
};

struct Access {
  Location location;
  int flags = 3;  // This allows reading and writing.
};

struct RowCopy {
  struct Side {
    size_t x = 0;
    size_t y = 0;
    int type = 0;
    const void* host = nullptr;
    Address device = 0;
    void* array = nullptr;
    size_t pitch = 0;
  };

  Side from;
  Side to;
  size_t width = 0;
  size_t height = 0;
};

// The names are the exact symbols: without its suffix a name is an older interface, and with another it is a newer one.
// clang-format off
#define KEEL_CUDA_REQUIRED(X) \
  X(cuInit, unsigned) \
  X(cuGetErrorString, int, const char**) \
  X(cuDeviceGetCount, int*) \
  X(cuDeviceGet, int*, int) \
  X(cuDeviceGetName, char*, int, int) \
  X(cuDeviceGetAttribute, int*, int, int) \
  X(cuDevicePrimaryCtxRetain, void**, int) \
  X(cuDevicePrimaryCtxRelease_v2, int) \
  X(cuCtxGetCurrent, void**) \
  X(cuCtxSetCurrent, void*) \
  X(cuCtxGetStreamPriorityRange, int*, int*) \
  X(cuMemGetInfo_v2, size_t*, size_t*) \
  X(cuMemAlloc_v2, Address*, size_t) \
  X(cuMemFree_v2, Address) \
  X(cuMemHostAlloc, void**, size_t, unsigned) \
  X(cuMemFreeHost, void*) \
  X(cuStreamCreateWithPriority, void**, unsigned, int) \
  X(cuStreamDestroy_v2, void*) \
  X(cuStreamQuery, void*) \
  X(cuStreamSynchronize, void*) \
  X(cuStreamWaitEvent, void*, void*, unsigned) \
  X(cuLaunchHostFunc, void*, void (*)(void*), void*) \
  X(cuEventCreate, void**, unsigned) \
  X(cuEventDestroy_v2, void*) \
  X(cuEventRecord, void*, void*) \
  X(cuEventQuery, void*) \
  X(cuMemcpyAsync, Address, Address, size_t, void*) \
  X(cuMemcpy2DAsync_v2, const RowCopy*, void*) \
  X(cuMemcpyPeerAsync, Address, void*, Address, void*, size_t, void*) \
  X(cuMemsetD8Async, Address, unsigned char, size_t, void*)

#define KEEL_CUDA_VIRTUAL_MEMORY(X) \
  X(cuMemGetAllocationGranularity, size_t*, const PageProperties*, int) \
  X(cuMemAddressReserve, Address*, size_t, size_t, Address, uint64_t) \
  X(cuMemAddressFree, Address, size_t) \
  X(cuMemCreate, Page*, size_t, const PageProperties*, uint64_t) \
  X(cuMemRelease, Page) \
  X(cuMemMap, Address, size_t, size_t, Page, uint64_t) \
  X(cuMemSetAccess, Address, size_t, const Access*, size_t) \
  X(cuMemUnmap, Address, size_t)
// clang-format on

struct Api {
  // The name is not libcuda.so, since that may be the toolkit's stub.
  driver::Library library{{"libcuda.so.1"}, "it comes with NVIDIA's GPU driver"};

#define KEEL_REQUIRED(name, ...) int (*name)(__VA_ARGS__) = library.required(#name);
#define KEEL_OPTIONAL(name, ...) int (*name)(__VA_ARGS__) = library.optional(#name);
  KEEL_CUDA_REQUIRED(KEEL_REQUIRED)
  KEEL_CUDA_VIRTUAL_MEMORY(KEEL_OPTIONAL)
#undef KEEL_REQUIRED
#undef KEEL_OPTIONAL

  int (*cuEventElapsedTime)(float*, void*, void*) = library.required("cuEventElapsedTime_v2", "cuEventElapsedTime");
};

}  // namespace keel::cuda
