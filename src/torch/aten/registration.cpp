#include "aten/registration.h"

#include "aten/compound.h"
#include "core/silence.h"
#include "core/unsupported.h"
#include "execute/allocations.h"
#include "launch/generic_kernel.h"
#include "plan/layout.h"
#include "plan/substitute.h"
#include "plan/traits.h"

namespace keel::ops {
namespace {

using c10::DispatchKey;
using c10::KernelFunction;

void refuse_layout(const c10::OperatorHandle& handle, torch::jit::Stack* /*stack*/) {
  unsupported(handle.schema().name(), kUnsupportedLayout);
}

std::optional<DispatchKey> composite_key(const c10::OperatorHandle& handle) {
  for (const DispatchKey key : {DispatchKey::CompositeExplicitAutogradNonFunctional,
                                DispatchKey::CompositeExplicitAutograd, DispatchKey::CompositeImplicitAutograd}) {
    if (handle.hasKernelForDispatchKey(key)) {
      return key;
    }
  }
  return std::nullopt;
}

void call_composite(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  handle.callBoxedForDispatchKey(composite_key(handle).value(), *stack);
}

// Library::impl() would parse each name again.
void add_kernel(const c10::OperatorHandle& handle, DispatchKey key, KernelFunction kernel,
                std::optional<c10::impl::CppSignature> signature = std::nullopt, const char* origin = "Keel's kernel") {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  registrations->push_back(c10::Dispatcher::singleton().registerImpl(handle.operator_name(), key, std::move(kernel),
                                                                     signature, nullptr, origin));
}

// A CUDA build of PyTorch has kernels that must never be called, so each of those gets one of Keel's on top.
void add_dense_kernel(const c10::OperatorHandle& handle) {
  const Traits& traits = Traits::of(handle.schema().name());
  const DispatchKey key = profile().dense;
  const bool on_cpu = handle.hasKernelForDispatchKey(DispatchKey::CPU);
  if (on_cpu && (traits.has(Traits::kMakesCompound) || traits.has(Traits::kOnAnyDevice))) {
    add_kernel(handle, key, KernelFunction::makeFromBoxedFunction<run_compound>());
  } else if (on_cpu || traits.has(Traits::kRunsWhole) || Substitute::replaces(handle)) {
    GenericKernel kernel = GenericKernel::of(handle);
    add_kernel(handle, key, std::move(kernel.function), kernel.signature, "Keel's generic kernel");
  } else if (handle.hasKernelForDispatchKey(key)) {
    add_kernel(
        handle, key,
        composite_key(handle) ? KernelFunction::makeFromBoxedFunction<call_composite>() : kernel_in_place_of(key));
  }
}

void add_kernels(const c10::OperatorHandle& handle) {
  if (Traits::of(handle.schema().name()).has(Traits::kCpuOnly)) {
    return;
  }
  add_dense_kernel(handle);
  for (const auto& [theirs, ours] :
       {std::pair(DispatchKey::NestedTensorCPU, profile().nested), std::pair(DispatchKey::SparseCPU, profile().sparse),
        std::pair(DispatchKey::SparseCsrCPU, profile().compressed)}) {
    if (handle.hasKernelForDispatchKey(theirs) || handle.hasKernelForDispatchKey(ours)) {
      add_kernel(handle, ours, kernel_in_place_of(ours));
    }
  }
  // The fallback would lose to a composite kernel, whose errors mislead.
  if (handle.hasKernelForDispatchKey(profile().quantized) ||
      (handle.hasKernelForDispatchKey(DispatchKey::QuantizedCPU) && composite_key(handle))) {
    add_kernel(handle, profile().quantized, kernel_in_place_of(profile().quantized));
  }
}

}  // namespace

KernelFunction kernel_in_place_of(DispatchKey key) {
  if (key == profile().dense) {
    return KernelFunction::makeFromBoxedFunction<launch_foreign>();
  }
  return key == profile().quantized ? KernelFunction::makeFromBoxedFunction<refuse_layout>()
                                    : KernelFunction::makeFromBoxedFunction<run_compound>();
}

void register_operators() {
  const Silence silence;  // PyTorch warns of a kernel that hides another.
  Allocations::install();
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (const auto handle = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt) {
      add_kernels(*handle);
    }
  }

  torch::Library& aten = new_library("aten", profile().dense);
  register_tensor_operators(aten);
  register_copy_operators(aten);
  register_composite_operators(aten);
  register_recurrent_operators(aten);

  new_library("_", profile().dense).fallback(torch::CppFunction::makeFromBoxedFunction<launch_foreign>());
  new_library("_", profile().quantized).fallback(torch::CppFunction::makeFromBoxedFunction<refuse_layout>());
  // Every build of PyTorch has CUDA's autocast.
  if (!profile().is_cuda()) {
    new_library("_", profile().autocast).fallback(torch::CppFunction::makeFallthrough());
    register_autocast(new_library("aten", profile().autocast));
  }
}

}  // namespace keel::ops
