#include "routing/library.h"

#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>

#include "allocators/device_allocator.h"
#include "allocators/pinned_allocator.h"
#include "core/backend.h"
#include "plan/library.h"
#include "routing/routes.h"
#include "routing/vendors.h"
#include "runtime/error.h"

namespace keel::routing {
namespace {

using ops::Plan;

class Context final : public diopiContext {
 public:
  Context(Stream& owner, void* native)
      : diopiContext(native, static_cast<diopiDeviceIndex_t>(owner.device().index())), owner_(owner) {}

  std::shared_ptr<void> allocate(size_t bytes, diopiDevice_t device) override {
    const auto memory = std::make_shared<c10::DataPtr>();
    if (!ops::Library::queues_its_own_work()) {
      *memory = c10::GetCPUAllocator()->allocate(bytes);  // A callback may not call the driver.
    } else {
      *memory = device == diopi_device ? allocate_on(owner_, bytes) : allocate_pinned_for(owner_, bytes);
    }
    return {memory, memory->get()};
  }

  std::shared_ptr<void> begin_range(const char* name) override {
    auto range = std::make_shared<at::RecordFunction>(at::RecordScope::USER_SCOPE);
    if (range->isActive()) {
      range->before(std::string(name));
    }
    return range;
  }

 private:
  Stream& owner_;
};

// What every kernel needs of the two libraries.
struct Entries {
  diopiContext** (*current_context)();
  const char* (*last_error)();  // It may be null.
};

class Kernel final : public ops::LibraryKernel {
 public:
  Kernel(const Route& route, void* address, Entries entries, std::atomic<bool>& has_served, bool is_vendors)
      : route(route), address_(address), entries_(entries), has_served_(&has_served), is_vendors_(is_vendors) {}

  bool fits(const Plan& plan) const {
    return route.function.accepts(plan, route.sources.data()) && (route.applies == nullptr || route.applies(plan)) &&
           (!is_vendors_ || vendors_take(route.function.name, plan));
  }

  bool run(const Plan& plan, ops::Record::Reader record, Stream& stream) const override {
    Context context(stream, ops::Library::queues_its_own_work() ? stream.native() : nullptr);
    Frame frame(plan, record, context.index);
    if (is_vendors_ && lacks_statistics(plan)) [[unlikely]] {
      frame.give_room_for_statistics(context);
    }
    diopiContext*& current = *entries_.current_context();
    current = &context;
    const auto forget = c10::make_scope_exit([&] { current = nullptr; });
    const diopiError_t status = route.function.call(address_, context, frame, route.sources.data());
    if (status != diopiSuccess && status != diopiNoImplement && status != diopiForceFallbackToCPU) {
      const char* reason = entries_.last_error != nullptr ? entries_.last_error() : nullptr;
      TORCH_CHECK(false, "the kernel library's ", route.function.name, " failed with status ", static_cast<int>(status),
                  ": ", reason != nullptr ? reason : "it gives no reason");
    }
    if (status == diopiSuccess) {
      has_served_->store(true, std::memory_order_relaxed);
    }
    return status == diopiSuccess;
  }

  const Route& route;

 private:
  void* address_;
  Entries entries_;
  std::atomic<bool>* has_served_;
  bool is_vendors_;
};

class Loaded final : public ops::Library {
 public:
  Loaded(const std::filesystem::path& path, void* handle, void* runtime, bool is_vendors) {
    const auto text_function = [&](const char* name) {
      return reinterpret_cast<const char* (*)()>(dlsym(handle, name));
    };
    const Entries entries{
        .current_context = reinterpret_cast<decltype(&keel_diopi_context)>(dlsym(runtime, "keel_diopi_context")),
        .last_error = text_function("diopiGetLastErrorString")};
    const auto vendor = text_function("diopiGetVendorName");
    info.path = path;
    info.vendor = vendor != nullptr && vendor() != nullptr ? vendor() : "unnamed";
    for (const Route& route : routes()) {
      TORCH_INTERNAL_ASSERT(route.sources.size() == route.function.arity, route.function.name);
      void* address = is_unfit(route.function, info.vendor) ? nullptr : dlsym(handle, route.function.name);
      std::istringstream overloads{std::string(route.overloads)};
      for (std::string overload; address != nullptr && overloads >> overload;) {
        const std::string name = overload.find("::") == std::string::npos ? "aten::" + overload : overload;
        kernels_[name].emplace_back(route, address, entries, info.has_served[route.function.name], is_vendors);
        const size_t start = name.find("::") + 2;
        info.functions[name.substr(start, name.find('.') - start)].insert(route.function.name);
      }
    }
    if (vendor == nullptr && kernels_.empty()) {
      throw BadSetting("KEEL_KERNELS: ", path,
                       " is not a DIOPI library: it has none of the functions that Keel routes to");
    }
  }

  const Kernel* find(const Plan& plan) const override {
    const auto found = kernels_.find(c10::toString(plan.op.handle.operator_name()));
    if (found == kernels_.end() || !has_plain_tensors(plan)) {
      return nullptr;
    }
    const auto kernel =
        std::ranges::find_if(found->second, [&](const Kernel& candidate) { return candidate.fits(plan); });
    return kernel != found->second.end() ? &*kernel : nullptr;
  }

  LibraryInfo info;

 private:
  std::map<std::string, std::vector<Kernel>> kernels_;  // The key is an overload's name.
};

void* open_library(const std::filesystem::path& path, int flags) {
  void* handle = dlopen(path.c_str(), flags);
  if (handle == nullptr) {
    throw BadSetting("KEEL_KERNELS: cannot load ", path, ": ",
                     dlerror());  // NOLINT(concurrency-mt-unsafe): per thread.
  }
  return handle;
}

}  // namespace

void load_library(const std::filesystem::path& folder, const std::filesystem::path& release_folder) {
  const std::string& name = backend::settings().kernels;
  if (name.empty()) {
    return;
  }
  const Driver& driver = backend::driver();
  const auto path = name == "aten" ? release_folder / "libkeel_kernels_aten.so" : std::filesystem::absolute(name);
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    throw BadSetting("KEEL_KERNELS='", name, "' is not valid: expected aten, or the path of a DIOPI library");
  }
  if (ops::Library::queues_its_own_work() ? name == "aten" : !driver.host_addressable()) {
    throw BadSetting(
        "KEEL_KERNELS='", name, "' cannot be used with the ", driver.name, " driver: ",
        name == "aten" ? "it computes on the CPU, in memory that the CPU can address"
                       : "the CPU cannot address its memory, and it has no stream_native for the library to queue on");
  }
  void* runtime = open_library(folder / "libkeel_diopi_runtime.so", RTLD_NOW | RTLD_GLOBAL);
  void* handle = open_library(path, RTLD_NOW);
  refuse_unsafe_bridge(path);
  ops::g_library = new Loaded(path, handle, runtime, /*is_vendors=*/name != "aten");
}

void forget_served() {
  for (auto& [function, has_served] : library_info()->has_served) {
    has_served = false;
  }
}

const LibraryInfo* library_info() {
  return ops::g_library != nullptr ? &static_cast<const Loaded*>(ops::g_library)->info : nullptr;
}

}  // namespace keel::routing
