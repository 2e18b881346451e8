// What ATen asks of an accelerator outside operators.

#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "accelerator/generator.h"
#include "accelerator/registration.h"
#include "allocators/device_allocator.h"
#include "allocators/pinned_allocator.h"
#include "allocators/registered_memory.h"
#include "commands/synchronize.h"
#include "core/backend.h"

namespace keel {
namespace {

template <class Interface>
class Hooks : public Interface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return backend::device_count() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return backend::initialized(); }

  // Devices open on first use instead, so a process that has only made a generator may still fork.
  void init() const override {}

  c10::DeviceIndex deviceCount() const override { return static_cast<c10::DeviceIndex>(backend::device_count()); }

  c10::DeviceIndex getCurrentDevice() const override {
    return static_cast<c10::DeviceIndex>(backend::current_device());
  }

  void setCurrentDevice(c10::DeviceIndex index) const override {
    backend::set_current_device(backend::checked_index(index));
  }

  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    const c10::DeviceIndex previous = getCurrentDevice();
    setCurrentDevice(index);
    return previous;
  }

  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override { return exchangeDevice(index); }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(backend::checked_index(index));
  }

  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(backend::checked_index(index));
  }

  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override {
    return pinned_allocator().contains(data) || registered_memory::contains(data);
  }

  at::Device getDeviceFromPtr(void* data) const override {
    for (int index = 0; index < backend::device_count(); ++index) {
      if (backend::allocator(index).contains(data)) {
        return backend::torch_device(index);
      }
    }
    if (const auto region = backend::symmetric_heap().find(data)) {
      return backend::torch_device(region->device().index());
    }
    TORCH_CHECK(false, "The address ", data, " is not in the memory of any ", target().name, " device");
  }
};

class KeelHooks final : public Hooks<at::PrivateUse1HooksInterface> {
 public:
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

// cuDNN is there for whoever asks. Only compiledWithCuDNN() stays false, so that ATen's composite operators choose the
// kernels that the CPU has too.
class CudaHooks final : public Hooks<at::CUDAHooksInterface> {
 public:
  bool hasCUDA() const override { return isAvailable(); }
  bool hasCUDART() const override { return true; }
  bool hasCuDNN() const override { return true; }
  bool hasCuSOLVER() const override { return true; }
  bool hasCuBLASLt() const override { return true; }
  long versionCUDART() const override { return g_cuda_versions.runtime; }
  long versionCuDNN() const override { return g_cuda_versions.cudnn; }
  long versionRuntimeCuDNN() const override { return g_cuda_versions.cudnn; }
  double batchnormMinEpsilonCuDNN() const override { return 0; }
  std::string showConfig() const override { return "  - CUDA is Keel, which runs the CPU's kernels\n"; }

  int getNumGPUs() const override { return backend::device_count(); }
  c10::DeviceIndex current_device() const override { return getCurrentDevice(); }
  c10::Allocator* getCUDADeviceAllocator() const override { return &device_allocator(); }

  void deviceSynchronize(c10::DeviceIndex index) const override {
    synchronize(backend::device(backend::checked_index(index)));
  }

  // No plan is ever cached, but the limit is kept.
  int64_t cuFFTGetPlanCacheSize(c10::DeviceIndex /*index*/) const override { return 0; }
  void cuFFTClearPlanCache(c10::DeviceIndex /*index*/) const override {}
  int64_t cuFFTGetPlanCacheMaxSize(c10::DeviceIndex index) const override { return plan_limit(index); }

  void cuFFTSetPlanCacheMaxSize(c10::DeviceIndex index, int64_t size) const override {
    TORCH_CHECK(size >= 0, "cuFFT plan cache size must be non-negative, but got ", size);
    plan_limit(index) = size;
  }

 private:
  static int64_t& plan_limit(c10::DeviceIndex index) {
    static std::vector<int64_t> limits(kMaxDevices, 4096);
    return limits[backend::checked_index(index)];
  }
};

}  // namespace

void register_hooks() {
  if (target().is_private_use()) {
    at::RegisterPrivateUse1HooksInterface(new KeelHooks);
    return;
  }
  // Importing PyTorch makes its one object, which nothing can replace, so Keel's is built in its place.
  static_assert(sizeof(CudaHooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) CudaHooks;
}

}  // namespace keel
