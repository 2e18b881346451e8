#include "extensions/modules.h"

#include <c10/util/Type.h>

#include <cstring>
#include <filesystem>

#include "accelerator/registration.h"
#include "core/backend.h"
#include "core/unsupported.h"
#include "extensions/parts.h"
#include "runtime/redirect.h"
#include "user_kernels/other_memory.h"

namespace keel::extensions {
namespace {

namespace ptx = machine::ptx;

constexpr int kCuda13 = 13000;
constexpr int kOldestInCuda13 = 75;

// Large libraries register tens of thousands of kernels as they load, so this keeps only the names.
struct Registry {
  struct Entry {
    CudaModule* module;
    const char* name;
    CudaFunction* function = nullptr;
  };

  std::mutex mutex;
  std::unordered_map<const void*, Entry> entries;
  std::map<std::pair<CudaModule*, std::string>, CudaFunction> functions;
};

Registry& registry() {
  static auto* const all = new Registry;
  return *all;
}

std::string how_to_rebuild() {
  const int64_t capability = gpu().capability;
  return concat("Build it again under `keel run`, which adds PTX, or with TORCH_CUDA_ARCH_LIST=\"", capability / 10,
                ".", capability % 10, "+PTX\". With nvcc alone, add -gencode arch=compute_", capability,
                ",code=compute_", capability, ".");
}

// Returns a function's name without its result, its template's arguments and its parameters.
std::string plain_name_of(std::string_view signature) {
  std::string name;
  int depth = 0;
  for (const char letter : signature) {
    depth += letter == '<' || letter == '(' ? 1 : 0;
    name += depth == 0 ? std::string(1, letter) : "";
    depth -= letter == '>' || letter == ')' ? 1 : 0;
  }
  return name.substr(name.find_last_of(": ") + 1);
}

std::byte* new_variables(size_t bytes) {
  constexpr size_t kAlignment = 4096;
  auto* memory = static_cast<std::byte*>(bytes != 0 ? std::calloc(bytes + kAlignment, 1) : nullptr);
  TORCH_CHECK_WITH(OutOfMemoryError, bytes == 0 || memory != nullptr, "There is no memory for a module's variables.");
  memory = std::bit_cast<std::byte*>(round_up(reinterpret_cast<uintptr_t>(memory), kAlignment));
  user_kernels::other_memory::add(memory, bytes);
  return memory;
}

void* register_module(const void* fat_binary) {
  const std::string_view library = library_at(fat_binary);
  refuse_other_calls(library);
  return new CudaModule(library, fat_binary);
}

void* load_module(const void* image) {
  if (image == nullptr) {
    fail(CudaError::kInvalidValue, "the image is null");
  }
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, "\177ELF", 4) == 0) {
    unsupported(
        "Keel runs a CUDA kernel from its PTX, and this module is machine code. Load what nvrtcGetPTX or `nvcc -ptx` "
        "gives.");
  }
  if (std::strncmp(bytes, "\x50\xed\x55\xba", 4) != 0) {
    return new CudaModule(std::string(bytes, strnlen(bytes, ptx::kMostTextBytes + 1)));
  }
  const uint64_t size = ptx::size_of_fat_binary({bytes, ptx::kFatBinaryHeaderBytes}).value();
  if (size > 4 * kGiB) {
    unsupported("Keel reads no fat binary of over 4 GiB.");
  }
  auto* module = new CudaModule("a module that the program has loaded", (new std::string(bytes, size))->data());
  module->contents();
  return module;
}

void register_name(void* module, const void* key, const char* name) {
  const std::scoped_lock lock(registry().mutex);
  registry().entries.insert_or_assign(key, Registry::Entry{.module = static_cast<CudaModule*>(module), .name = name});
}

// The caller holds the registry's lock.
CudaFunction& function_named(CudaModule& module, const char* name) {
  return registry().functions.try_emplace({&module, name}, module, name).first->second;
}

const void* find_function(void* handle, const char* name) {
  CudaModule& module = *static_cast<CudaModule*>(handle);
  if (const ptx::Function* code = module.contents().ptx->function(name); code == nullptr || !code->is_kernel) {
    fail(CudaError::kNotFound, "the module has no kernel ", name);
  }
  const std::scoped_lock lock(registry().mutex);
  CudaFunction& function = function_named(module, name);
  registry().entries[&function] = {.module = &module, .name = "", .function = &function};
  return &function;
}

std::pair<void*, size_t> find_variable(void* module, const char* name) {
  const auto found = static_cast<CudaModule*>(module)->variable(name);
  if (found.first == nullptr) {
    fail(CudaError::kNotFound, "the module has no variable ", name);
  }
  return found;
}

std::pair<void*, size_t> variable_of(const void* key) {
  std::unique_lock lock(registry().mutex);
  if (!registry().entries.contains(key)) {
    fail(CudaError::kInvalidSymbol, "no __device__ or __constant__ variable has the address ", key);
  }
  const Registry::Entry entry = registry().entries.at(key);
  lock.unlock();
  return find_variable(entry.module, entry.name);
}

}  // namespace

CudaModule::CudaModule(std::string text) : fat_binary_(nullptr) {
  try {
    contents_.ptx = std::make_unique<ptx::Module>(std::move(text));
    contents_.ptx_capability = static_cast<int>(gpu().capability);
  } catch (const machine::NotSupported& error) {
    unsupported("Keel cannot load a module with ", error.what(), ".");
  } catch (const Error& error) {
    fail(CudaError::kInvalidPtx, "the module is not valid PTX: ", error.what());
  }
}

CudaModule::Contents CudaModule::read() const {
  const std::string file = std::filesystem::path(origin_).filename();
  try {
    const auto* bytes = static_cast<const char*>(fat_binary_);
    const std::vector<ptx::Image> images =
        ptx::images_in({bytes, ptx::size_of_fat_binary({bytes, ptx::kFatBinaryHeaderBytes}).value_or(0)});
    const ptx::Selection selection = ptx::select_images(images, static_cast<int>(gpu().capability));
    if (!selection.is_runnable && !images.empty()) {
      // A library that goes as far back as CUDA 13 does would have another build on that GPU's own machine.
      if (gpu().capability < kOldestInCuda13 && g_cuda_versions.runtime >= kCuda13 &&
          ptx::select_images(images, kOldestInCuda13).is_runnable) {
        unsupported("CUDA 13 has dropped the ", gpu().name, ", and ", file,
                    " has no code for it. Choose a newer GPU, or install a build for CUDA 12.");
      }
      fail(CudaError::kNoKernelImage, file, " was not built for the ", gpu().name, ". ", how_to_rebuild());
    }
    if (selection.ptx == nullptr) {
      unsupported("Keel runs a CUDA kernel from its PTX, and ", file,
                  " has only machine code for it, which needs a real GPU. ", how_to_rebuild(),
                  " Linking with -rdc leaves no PTX.");
    }
    return {.ptx = std::make_unique<ptx::Module>(selection.ptx->unpacked()),
            .ptx_capability = selection.ptx->capability,
            .machine_code = selection.machine_code != nullptr ? selection.machine_code->unpacked() : ""};
  } catch (const Error& error) {
    unsupported("Keel cannot read the CUDA code of ", file, ": ", error.what(), ".");
  }
}

const CudaModule::Contents& CudaModule::contents() {
  const std::scoped_lock lock(mutex_);
  if (contents_.ptx == nullptr) {
    contents_ = read();
  }
  return contents_;
}

// The host sees only one copy of a managed variable, so then all devices share theirs.
std::array<std::byte*, 2> CudaModule::variables() {
  const ptx::Module& code = *contents().ptx;
  const std::scoped_lock lock(mutex_);
  const int device = code.has_managed_variables() ? 0 : backend::current_device();
  if (!variables_.contains(device)) {
    const std::array made{new_variables(code.bytes_of(ptx::Space::kGlobal)),
                          new_variables(code.bytes_of(ptx::Space::kConstant))};
    try {
      code.initialize(made[0], made[1]);
    } catch (const Error& error) {
      unsupported("Keel cannot read the first values of a CUDA module's variables: ", error.what(), ".");
    }
    variables_[device] = made;
  }
  return variables_[device];
}

std::pair<void*, size_t> CudaModule::variable(std::string_view name) {
  const ptx::Variable* found = contents().ptx->variable(name);
  if (found == nullptr || found->space == ptx::Space::kShared) {
    return {nullptr, 0};
  }
  return {variables()[found->space == ptx::Space::kConstant ? 1 : 0] + found->offset, found->bytes()};
}

CudaFunction& CudaFunction::of(const void* key) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().entries.find(key);
  if (found == registry().entries.end()) {
    if (key == nullptr) {
      fail(CudaError::kInvalidFunction, "the kernel is null");
    }
    unsupported(
        "This CUDA kernel's library was loaded before Keel was activated, and so gave its kernels to NVIDIA's "
        "runtime. ",
        "Call keel.activate() before importing it, or use `keel run`.");
  }
  Registry::Entry& entry = found->second;
  return *(entry.function = entry.function != nullptr ? entry.function : &function_named(*entry.module, entry.name));
}

const CudaFunction::Description& CudaFunction::description() {
  const std::scoped_lock lock(mutex_);
  if (description_) {
    return *description_;
  }
  const CudaModule::Contents& contents = module.contents();
  const std::string signature = symbol_.starts_with("_Z") ? c10::demangle(symbol_.c_str()) : symbol_;
  const ptx::Function* code = contents.ptx->function(symbol_);
  if (code == nullptr) {
    unsupported("The PTX of its library lacks the kernel ", signature, ", which needs a real GPU. ", how_to_rebuild());
  }
  Description made{.code = code,
                   .signature = signature,
                   .name = plain_name_of(signature),
                   .offsets = {},
                   .shared_bytes = 0,
                   .registers = {}};
  try {
    made.offsets = ptx::offsets_of_parameters(*code);
    made.registers = contents.machine_code.empty() ? std::nullopt : ptx::registers_of(contents.machine_code, symbol_);
  } catch (const Error& error) {
    unsupported("Keel cannot read the kernel '", made.name, "': ", error.what(), ".");
  }
  try {
    made.shared_bytes = ptx::static_shared_bytes(*contents.ptx, *code);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): compiling it fails in the same way, and a dry run skips it.
  }
  return description_.emplace(std::move(made));
}

const user_kernels::UserKernel& CudaFunction::kernel_for(machine::Grid block) {
  const Description& described = description();
  const std::scoped_lock lock(mutex_);
  if (!kernels_.contains(block)) {
    user_kernels::UserKernel kernel{
        .name = described.signature, .reported_name = "cuda::" + described.name, .code = nullptr, .refusal = {}};
    try {
      kernel.code = ptx::compile(*module.contents().ptx, *described.code, block, described.name);
    } catch (const Error& error) {
      kernel.refusal = concat(
          error.what(),
          module.contents().ptx_capability > 89
              ? "\n  Keel has the instructions up to sm_89. A build under `keel run --gpu rtx4090` uses no others."
              : "");
    }
    kernels_.emplace(block, std::move(kernel));
  }
  return kernels_.at(block);
}

void add_modules(cuda_api::Services& services) {
  services.register_module = register_module;
  services.load_module = load_module;
  services.register_function = register_name;
  services.register_variable = [](void* module, const void* key, const char* name, void** managed) {
    register_name(module, key, name);
    if (managed != nullptr) {
      static_cast<CudaModule*>(module)->managed.emplace_back(managed, name);
    }
  };
  services.place_managed_variables = [](void* module) {
    for (const auto& [pointer, name] : static_cast<CudaModule*>(module)->managed) {
      *pointer = find_variable(module, name).first;
    }
  };
  services.find_function = find_function;
  services.find_variable = find_variable;
  services.variable_of = variable_of;
}

}  // namespace keel::extensions
