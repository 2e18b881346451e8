// Compiles only if the CUDA driver's declarations match the toolkit's.

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "drivers/cuda/api.h"

namespace keel::cuda {
namespace {

// Passed in the same way, and pointing to things of one size. An opaque handle is a void* on Keel's side.
template <class Ours, class Theirs>
constexpr bool alike() {
  using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (!std::is_pointer_v<Ours> || !std::is_pointer_v<Theirs>) {
    return std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> && sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  } else if constexpr (std::is_void_v<Target> || std::is_function_v<Target>) {
    return std::is_convertible_v<Theirs, Ours>;
  } else {
    return alike<Target, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  }
}

template <class... Ours, class... Theirs>
constexpr bool same_signature(int (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

constexpr bool same_text(std::string_view ours, std::string_view theirs) { return ours == theirs; }

// The header renames a function to its current symbol, so a name that it changes is an outdated one.
#define EXPANDED_TEXT(name) #name
#define CHECK(name, ...)                                                                                            \
  static_assert(same_signature(static_cast<int (*)(__VA_ARGS__)>(nullptr), static_cast<decltype(&name)>(nullptr))); \
  static_assert(same_text(#name, EXPANDED_TEXT(name)));
KEEL_CUDA_REQUIRED(CHECK)
KEEL_CUDA_VIRTUAL_MEMORY(CHECK)
static_assert(same_signature(decltype(Api::cuEventElapsedTime)(),
                             static_cast<decltype(&::cuEventElapsedTime)>(nullptr)));

static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(kNoDevice == CUDA_ERROR_NO_DEVICE && kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kHasVirtualMemory == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
static_assert(kForAllContexts == CU_MEMHOSTALLOC_PORTABLE && kIndependentStream == CU_STREAM_NON_BLOCKING);
static_assert(kNoTiming == CU_EVENT_DISABLE_TIMING && CU_MEM_ALLOC_GRANULARITY_MINIMUM == 0);

static_assert(Location().type == CU_MEM_LOCATION_TYPE_DEVICE && offsetof(Location, id) == offsetof(CUmemLocation, id));
static_assert(PageProperties().type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              PageProperties().handle_types == CU_MEM_HANDLE_TYPE_NONE);
static_assert(offsetof(PageProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(PageProperties, flags) == offsetof(CUmemAllocationProp, allocFlags));
static_assert(Access().flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
              offsetof(Access, flags) == offsetof(CUmemAccessDesc, flags));

static_assert(kHostMemory == CU_MEMORYTYPE_HOST && kDeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(offsetof(RowCopy, from.type) == offsetof(CUDA_MEMCPY2D, srcMemoryType) &&
              offsetof(RowCopy, from.host) == offsetof(CUDA_MEMCPY2D, srcHost) &&
              offsetof(RowCopy, from.pitch) == offsetof(CUDA_MEMCPY2D, srcPitch));
static_assert(offsetof(RowCopy, to.type) == offsetof(CUDA_MEMCPY2D, dstMemoryType) &&
              offsetof(RowCopy, to.device) == offsetof(CUDA_MEMCPY2D, dstDevice) &&
              offsetof(RowCopy, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
static_assert(offsetof(RowCopy, width) == offsetof(CUDA_MEMCPY2D, WidthInBytes) &&
              offsetof(RowCopy, height) == offsetof(CUDA_MEMCPY2D, Height));

}  // namespace
}  // namespace keel::cuda
#endif
