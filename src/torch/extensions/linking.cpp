// Makes extensions' calls reach Keel's library.

#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>

#include <filesystem>
#include <set>

#include "core/backend.h"
#include "extensions/parts.h"
#include "runtime/redirect.h"

namespace keel::extensions {
namespace {

constexpr size_t kMostRefusedNames = 256;

void* g_library = nullptr;
const cuda_api::DeviceFacts* g_gpu = nullptr;
int g_version = 0;

struct Linked {
  std::mutex mutex;
  std::set<std::string, std::less<>> libraries;
  std::array<std::string, kMostRefusedNames> refused_names;
  size_t refused = 0;
};

Linked& linked() {
  static auto* const state = new Linked;
  return *state;
}

bool is_new(std::string_view library) {
  const std::scoped_lock lock(linked().mutex);
  return !library.empty() && linked().libraries.emplace(library).second;
}

// dlsym() would also find what the library itself needs, such as memcpy.
void* keels_function(const char* name) {
  const std::string_view text(name);
  const bool is_of_cuda = text.find("cuda") != std::string_view::npos || text.find("CUDA") != std::string_view::npos ||
                          text.starts_with("cu");
  return is_of_cuda ? dlsym(g_library, name) : nullptr;
}

bool needs_a_gpu(std::string_view name) {
  const auto is_its_family = [name](std::string_view family) {
    return name.starts_with(family) && name.size() > family.size() && std::isupper(name[family.size()]) != 0;
  };
  const auto only_describes = [name](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return std::ranges::any_of(
             std::array{"cu", "cuda", "__cuda", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"},
             is_its_family) &&
         std::ranges::none_of(std::array{"String", "ErrorName", "StatusName", "Version"}, only_describes);
}

template <size_t kIndex>
int refused_function() {
  return refuse_call(linked().refused_names[kIndex], __builtin_return_address(0));
}

// Each name gets a function of its own, so that the error can name it. The last serves all that come too late.
void* refusal_for(std::string_view name) {
  static constexpr auto kFunctions = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array{refused_function<kIndices>...};
  }(std::make_index_sequence<kMostRefusedNames>());
  Linked& state = linked();
  const std::scoped_lock lock(state.mutex);
  const auto known = std::span(state.refused_names).first(state.refused);
  size_t index = std::ranges::find(known, name) - known.begin();
  if (index == known.size() && index < kMostRefusedNames) {
    state.refused_names[state.refused++] = index + 1 < kMostRefusedNames ? name : "A function of NVIDIA's libraries";
  }
  index = std::min(index, kMostRefusedNames - 1);
  return reinterpret_cast<void*>(kFunctions[index]);
}

void* replacement_for(const char* name) {
  void* own = keels_function(name);
  return own == nullptr && needs_a_gpu(name) ? refusal_for(name) : own;
}

cuda_api::DeviceFacts device_facts(int device) {
  if (device < 0 || device >= backend::device_count()) {
    fail(CudaError::kInvalidDevice, "there is no device ", device);
  }
  cuda_api::DeviceFacts facts = gpu();
  const int slot = backend::visible_devices().at(device);
  facts.uuid.back() = static_cast<uint8_t>(slot);
  facts.memory = static_cast<int64_t>(backend::device(device).info().total_memory);
  facts.pci_bus = slot + 1;
  return facts;
}

void set_device(int device) {
  if (device >= backend::device_count() || device < 0) {
    fail(CudaError::kInvalidDevice, "there is no device ", device);
  }
  backend::set_current_device(backend::checked_index(device));
}

void set_peer_access(int peer, bool is_on) {
  if (device_facts(peer); peer == backend::current_device()) {
    fail(CudaError::kInvalidDevice, "a device is not its own peer");
  }
  if (backend::peer_access(backend::current_device(), peer).exchange(is_on) == is_on) {
    fail(is_on ? CudaError::kPeerAccessIsOn : CudaError::kPeerAccessIsOff, "the peer is device ", peer);
  }
}

}  // namespace

const cuda_api::DeviceFacts& gpu() { return *g_gpu; }

void refuse_other_calls(std::string_view library) {
  if (is_new(library)) {
    redirect_imports(library, replacement_for);
  }
}

void take_over_cuda() {
  // A machine with a GPU has NVIDIA's driver too. Only Keel's driver of that name may still reach it.
  const bool keeps_driver = std::string_view(backend::driver().name) == "cuda";
  for (const std::string& path : loaded_libraries()) {
    const std::string file = std::filesystem::path(path).filename();
    if ((file.starts_with("libcudart") || (file.starts_with("libcuda.so") && !keeps_driver)) && is_new(path)) {
      redirect_exports(*new std::string(path), "leads extensions to Keel's runtime", keels_function);
    }
  }
}

void serve(const std::string& library, const cuda_api::DeviceFacts& gpu, int version) {
  g_gpu = new cuda_api::DeviceFacts(gpu);
  g_version = version;
  g_library = dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
  TORCH_CHECK(g_library != nullptr,
              "Keel's runtime for CUDA extensions does not load: ", dlerror());  // NOLINT(concurrency-mt-unsafe)
  cuda_api::Services services{};
  services.version = [] { return g_version; };
  services.device_count = []() -> int { return backend::device_count(); };
  services.current_device = []() -> int { return backend::current_device(); };
  services.set_device = set_device;
  services.device_facts = device_facts;
  services.set_peer_access = set_peer_access;
  for (const auto add : {add_errors, add_streams, add_memory, add_modules, add_launches, add_allocator}) {
    add(services);
  }
  reinterpret_cast<cuda_api::Serve*>(dlsym(g_library, cuda_api::kServe))(&services);
  take_over_cuda();

  // An extension that was loaded before has NVIDIA's functions already. PyTorch's own libraries never call theirs.
  const std::filesystem::path pytorchs = library_at(reinterpret_cast<const void*>(c10::GetCPUAllocator));
  for (const std::string& path : loaded_libraries()) {
    if (std::filesystem::path(path).parent_path() != pytorchs.parent_path() &&
        std::ranges::count(calls_of(path), "__cudaRegisterFatBinary") != 0) {
      refuse_other_calls(path);
    }
  }
}

}  // namespace keel::extensions
