#pragma once

// Where PyTorch's releases differ. No other C++ file names a release.

#include <torch/headeronly/version.h>

#define KEEL_TORCH_SINCE(major, minor) (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))

// PyTorch's C++ interface. These are macros, since code for one release does not compile against another.

// The pinned allocator asks whether the current stream is capturing.
#define KEEL_HAS_PINNED_CAPTURE_QUERY KEEL_TORCH_SINCE(2, 11)
// The device guard gives a stream's native handle.
#define KEEL_HAS_NATIVE_HANDLE KEEL_TORCH_SINCE(2, 11)
// A handle of symmetric memory can be an operator's argument.
#define KEEL_HAS_BOXED_SYMMETRIC_HANDLE KEEL_TORCH_SINCE(2, 11)
// torch.accelerator.Graph arrived, with a registry of its implementations.
#define KEEL_HAS_ACCELERATOR_GRAPH KEEL_TORCH_SINCE(2, 12)
// PyTorch began to hand a PrivateUse1 profiler to Kineto.
#define KEEL_HAS_PROFILER_REGISTRY KEEL_TORCH_SINCE(2, 12)
// The device guard can say whether a stream is capturing.
#define KEEL_HAS_CAPTURE_QUERY KEEL_TORCH_SINCE(2, 12)
// Kineto's ResourceInfo became an aggregate, with its members in another order than its constructor's.
#define KEEL_HAS_AGGREGATE_RESOURCE_INFO KEEL_TORCH_SINCE(2, 13)
// A symmetric allocator can say whether an address is its own.
#define KEEL_HAS_SYMMETRIC_QUERY KEEL_TORCH_SINCE(2, 12)
// The device allocator's statistics count the requests that were rejected early.
#define KEEL_HAS_REJECTION_STATS KEEL_TORCH_SINCE(2, 12)
// They also have the bytes that each private pool reserves.
#define KEEL_HAS_PRIVATE_POOL_STATS KEEL_TORCH_SINCE(2, 13)
// The pinned allocator has limits on the sizes that it rounds up and caches.
#define KEEL_HAS_PINNED_LIMITS KEEL_TORCH_SINCE(2, 13)
// A backend can gather into one tensor.
#define KEEL_HAS_GATHER_SINGLE KEEL_TORCH_SINCE(2, 14)
// Attention's check of heads tells one shared head from groups of them.
#define KEEL_HAS_MULTI_QUERY_CHECK KEEL_TORCH_SINCE(2, 14)

// What PyTorch and its CUDA code do.
namespace keel::release {

// A copy with pageable memory in a capture is refused by PyTorch, and not by CUDA.
inline constexpr bool kChecksPinningInCaptures = KEEL_TORCH_SINCE(2, 11);
// cuBLASLt has a handle of its own. Before, each of its calls took cuBLAS's workspace too, and by default a second.
inline constexpr bool kSeparatesBlasHandles = KEEL_TORCH_SINCE(2, 12);
// cuDNN's attention declines a dropout that is no multiple of 1/16.
inline constexpr bool kLimitsCudnnDropout = KEEL_TORCH_SINCE(2, 12);
// The GPUs after capability 9 have its larger cuBLAS workspace too.
inline constexpr bool kHasLargeBlackwellWorkspace = KEEL_TORCH_SINCE(2, 12);
// A graph that is reset frees the cuBLAS workspaces of the streams that it captured.
inline constexpr bool kClearsGraphsWorkspaces = KEEL_TORCH_SINCE(2, 12);
// all() and any() accumulate in the result's type, and not the input's.
inline constexpr bool kAccumulatesTruthsAsResult = KEEL_TORCH_SINCE(2, 12);
// A draw from a generator that the capture was not told of has a message of its own.
inline constexpr bool kNamesUnregisteredGenerators = KEEL_TORCH_SINCE(2, 12);
// The Meta kernels of Fourier transforms lay their results out as MKL does.
inline constexpr bool kHasExactMetaTransforms = KEEL_TORCH_SINCE(2, 12);
// cuSOLVER's batched solver finds all Hermitian eigenvalues. Before, it took only batches of small matrices.
inline constexpr bool kBatchesAllEigenvalues = KEEL_TORCH_SINCE(2, 12);
// The CPU's ldl_solve checks its pivots. Before, a pivot of zero made it write out of bounds.
inline constexpr bool kChecksPivots = KEEL_TORCH_SINCE(2, 13);
// The CPU's trace() takes float16 and bfloat16, as CUDA's always has.
inline constexpr bool kHasHalfTrace = KEEL_TORCH_SINCE(2, 13);
// Group norm keeps float32 statistics for 16-bit inputs.
inline constexpr bool kWidensGroupStatistics = KEEL_TORCH_SINCE(2, 13);
// An embedding's backward sorts by only the bits that a row's number can have.
inline constexpr bool kSortsRowsByFewerBits = KEEL_TORCH_SINCE(2, 13);
// Its NCCL, from 2.30 on, has other words for two ranks on one GPU.
inline constexpr bool kNamesSharedPartitions = KEEL_TORCH_SINCE(2, 13);
// symm_mem::nvshmem_get_out has a schema of PyTorch's.
inline constexpr bool kDefinesSymmetricGet = KEEL_TORCH_SINCE(2, 14);
// A capture admits a generator, and allocates the words for its seed and offset, only at the first draw.
inline constexpr bool kCapturesGeneratorsLazily = KEEL_TORCH_SINCE(2, 14);
// Without dropout, efficient attention returns its seed and offset on the device outside a capture too.
inline constexpr bool kKeepsUnusedSeedOnDevice = KEEL_TORCH_SINCE(2, 14);
// Efficient attention declines operands that do not start at a multiple of 16 bytes.
inline constexpr bool kChecksAttentionOffsets = KEEL_TORCH_SINCE(2, 14);
// cuDNN's attention takes heads of up to 256 features on capability 10 too, but only two sizes above 128 for a backward
// pass.
inline constexpr bool kLimitsCudnnHeadsByPass = KEEL_TORCH_SINCE(2, 14);
// It declines more than 65535 sequences or heads.
inline constexpr bool kChecksCudnnGrid = KEEL_TORCH_SINCE(2, 14);
// It declines a single query on capabilities 10 and 11, with the cuDNN that this release's wheel has.
inline constexpr bool kDisablesCudnnDecoding = KEEL_TORCH_SINCE(2, 14) && !KEEL_TORCH_SINCE(2, 15);
// angle() takes float16 and bfloat16.
inline constexpr bool kHasHalfAngle = KEEL_TORCH_SINCE(2, 14);
// Fourier transforms of real numbers take bfloat16.
inline constexpr bool kHasBfloat16Transforms = KEEL_TORCH_SINCE(2, 14);
// Group norm's backward allocates no sums over pixels where there are none.
inline constexpr bool kSkipsSumsWithoutPixels = KEEL_TORCH_SINCE(2, 14);
// Flash attention declines more than 65535 sequences or heads, and no longer fails to launch.
inline constexpr bool kChecksFlashGrid = KEEL_TORCH_SINCE(2, 15);
// The cuSOLVER of its CUDA takes a far larger workspace for QR.
inline constexpr bool kHasLargeQrWorkspace = KEEL_TORCH_SINCE(2, 15);
// Each product takes a cuBLAS workspace and frees it, unless TORCH_CUBLAS_WORKSPACE_CACHE=1.
inline constexpr bool kFreesBlasWorkspaces = KEEL_TORCH_SINCE(2, 15);
// multinomial() with replacement makes one copy fewer of the probabilities.
inline constexpr bool kDrawsWithFewerCopies = KEEL_TORCH_SINCE(2, 15);

// These operators came or went.
inline constexpr bool kHasOldCholesky = !KEEL_TORCH_SINCE(2, 14);
inline constexpr bool kHasPolarAndSqrth = KEEL_TORCH_SINCE(2, 14);
inline constexpr bool kHasMiopenCtc = KEEL_TORCH_SINCE(2, 11);
inline constexpr bool kHasInPlaceFlash = KEEL_TORCH_SINCE(2, 12);
inline constexpr bool kHasInPlaceCudnnAttention = KEEL_TORCH_SINCE(2, 15);

}  // namespace keel::release
