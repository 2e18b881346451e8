// A CUDA runtime whose memory is the host's and whose kernels do nothing. Functions that are not here only succeed.

#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr int kDevices = 2;
constexpr int kVersion = CUDART_VERSION;
constexpr int kNcclVersion = 23000;
constexpr int kThreadsPerBlock = 1024;
constexpr int kBlocksPerSm = 16;
constexpr int kRegisters = 65536;
constexpr int kWarp = 32;
constexpr int kSharedPerBlock = 48 << 10;

thread_local int t_device = 0;
thread_local cudaError_t t_error = cudaSuccess;

std::mutex g_mutex;
std::map<const void*, std::pair<size_t, cudaMemoryType>, std::greater<>> g_blocks;
std::map<cudaStream_t, unsigned long long> g_captures;

// A column of the model's row in gpus.csv.
int64_t model(const std::string& column) { return std::stoll(std::getenv(("HOLLOW_" + column).c_str())); }

template <class T>
cudaError_t answer(T* place, auto value) {
  if (place != nullptr) {
    *place = static_cast<T>(value);
  }
  return cudaSuccess;
}

template <class Handle>
cudaError_t new_handle(Handle* place) {
  return answer(place, std::malloc(1));
}

cudaError_t allocate(void** place, size_t bytes, cudaMemoryType type) {
  const std::scoped_lock lock(g_mutex);
  *place = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  g_blocks[*place] = {bytes, type};
  return cudaSuccess;
}

cudaError_t release(void* address) {
  const std::scoped_lock lock(g_mutex);
  if (const auto block = g_blocks.extract(address)) {
    munmap(address, block.mapped().first + 1);
  }
  return cudaSuccess;
}

// What the runtime does check of a launch.
cudaError_t launch(dim3 grid, dim3 block) {
  const bool fits = grid.x <= INT32_MAX && std::max(grid.y, grid.z) <= UINT16_MAX &&
                    std::min({grid.x, grid.y, grid.z}) > 0 && block.x * block.y * block.z <= kThreadsPerBlock;
  return fits ? cudaSuccess : t_error = cudaErrorInvalidConfiguration;
}

int succeed() { return 0; }

}  // namespace

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier): the names are NVIDIA's.
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, kDevices); }
cudaError_t cudaGetDevice(int* device) { return answer(device, t_device); }
cudaError_t cudaSetDevice(int device) { return answer(&t_device, device); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, kVersion); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, kVersion); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) {
  *gpu = {.name = "hollow",
          .totalGlobalMem = static_cast<size_t>(model("total_memory")),
          .sharedMemPerBlock = kSharedPerBlock,
          .regsPerBlock = kRegisters,
          .warpSize = kWarp,
          .maxThreadsPerBlock = kThreadsPerBlock,
          .maxThreadsDim = {kThreadsPerBlock, kThreadsPerBlock, 64},
          .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX}};
  gpu->major = static_cast<int>(model("major"));
  gpu->minor = static_cast<int>(model("minor"));
  gpu->multiProcessorCount = static_cast<int>(model("sms"));
  gpu->maxThreadsPerMultiProcessor = static_cast<int>(model("threads_per_sm"));
  gpu->sharedMemPerMultiprocessor = model("shared_kib_per_sm") << 10;
  gpu->sharedMemPerBlockOptin = model("shared_kib_per_block") << 10;
  gpu->regsPerMultiprocessor = kRegisters;
  gpu->maxBlocksPerMultiProcessor = kBlocksPerSm;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, device);
  std::map<cudaDeviceAttr, size_t> values{
      {cudaDevAttrComputeCapabilityMajor, gpu.major},
      {cudaDevAttrComputeCapabilityMinor, gpu.minor},
      {cudaDevAttrMultiProcessorCount, gpu.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerBlock, kThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, gpu.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxGridDimX, INT32_MAX},
      {cudaDevAttrWarpSize, kWarp},
      {cudaDevAttrMaxSharedMemoryPerBlock, kSharedPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, gpu.sharedMemPerMultiprocessor}};
  return answer(value, values[attribute]);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* kernel, const void*) {
  *kernel = {};
  kernel->maxThreadsPerBlock = kThreadsPerBlock;
  kernel->numRegs = kWarp;
  kernel->ptxVersion = kernel->binaryVersion = static_cast<int>((model("major") * 10) + model("minor"));
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  return answer(blocks, 2);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = reinterpret_cast<void*>(succeed);
  return answer(result, cudaDriverEntryPointSuccess);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t, void*) { return launch(grid, block); }
cudaError_t cudaGetLastError() { return std::exchange(t_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorInvalidConfiguration"; }
const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }

cudaError_t cudaMalloc(void** place, size_t bytes) { return allocate(place, bytes, cudaMemoryTypeDevice); }
cudaError_t cudaHostAlloc(void** place, size_t bytes, unsigned) { return allocate(place, bytes, cudaMemoryTypeHost); }
cudaError_t cudaFree(void* address) { return release(address); }
cudaError_t cudaFreeHost(void* address) { return release(address); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = model("total_memory");
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const std::scoped_lock lock(g_mutex);
  *attributes = {};
  if (const auto block = g_blocks.lower_bound(address);
      block != g_blocks.end() && address < static_cast<const char*>(block->first) + block->second.first) {
    attributes->type = block->second.second;
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  std::memmove(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return new_handle(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return new_handle(event); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  answer(least, 0);
  return answer(greatest, -1);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  static unsigned long long last = 0;
  const std::scoped_lock lock(g_mutex);
  g_captures[stream] = ++last;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::scoped_lock lock(g_mutex);
  g_captures.erase(stream);
  return new_handle(graph);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  const std::scoped_lock lock(g_mutex);
  const bool is_capturing = g_captures.contains(stream);
  answer(id, is_capturing ? g_captures[stream] : 0);
  return answer(status, is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

// Of the driver and the libraries, whose headers are not needed for so little.
int cuDevicePrimaryCtxGetState(int, unsigned*, int* active) { return answer(active, 1); }
int cuCtxGetCurrent(void** context) { return answer(context, &t_device); }
int cuModuleGetFunction(void** function, void*, const char*) { return new_handle(function); }
int nvrtcVersion(int* major, int* minor) { return answer(major, kVersion / 1000) + answer(minor, 0); }
int nvrtcGetCUBINSize(void*, size_t* bytes) { return answer(bytes, 1); }
int nvrtcGetPTXSize(void*, size_t* bytes) { return answer(bytes, 1); }
int cublasCreate_v2(void** handle) { return new_handle(handle); }
// cuSOLVER's own functions that give sizes ask only that the handle's fields are set.
int cusolverDnCreate(void** handle) {
  static std::vector<int> fields(1024, 1);
  return answer(handle, fields.data());
}
int cudnnCreate(void** handle) { return new_handle(handle); }
int cudnnSetStream(void*, void*) { return 0; }
int ncclGetVersion(int* version) { return answer(version, kNcclVersion); }
int ncclCommGetAsyncError(void*, int* error) { return answer(error, 0); }
int ncclCommInitRankConfig(void** communicator) { return new_handle(communicator); }
int cublasLtCreate(void** handle) { return new_handle(handle); }
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void*, int* found) {
  return answer(found, 1);
}
}
// NOLINTEND(readability-*,bugprone-reserved-identifier)
