#include "dispatch/registration.h"

#include "clock/entry.h"
#include "core/silence.h"
#include "core/unsupported.h"
#include "dispatch/compound.h"
#include "dispatch/kernel_table.h"
#include "execute/allocations.h"
#include "launch/generic_kernel.h"
#include "plan/definition.h"
#include "plan/layout.h"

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

// CUDA has one kernel for all the tensors.
void call_for_each(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const clock::LaunchedBy launcher(clock::Launcher::kForeach);
  call_composite(handle, stack);
}

// A compiled operator may lack its CUDA kernel only because this build of its library does. One in Python has the same
// kernels on every machine.
void launch_without_kernel(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const bool is_for_cpu_alone = !target().has_cpu_fallback && handle.hasKernelForDispatchKey(DispatchKey::CPU) &&
                                is_python(kernels_for(handle, DispatchKey::CPU).front().kernel);
  TORCH_CHECK_NOT_IMPLEMENTED(!is_for_cpu_alone, "Could not run '", handle.operator_name(),
                              "' with arguments from the '", target().dense,
                              "' backend. It has a kernel only for the CPU.");
  if (handle.hasKernelForDispatchKey(DispatchKey::CPU)) {
    target().announce_cpu_fallback(handle.operator_name());
  }
  launch_foreign(handle, stack);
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
  const Definition& definition = definition_of(handle.schema().name());
  const DispatchKey key = target().dense;
  const bool on_cpu = handle.hasKernelForDispatchKey(DispatchKey::CPU);
  if (on_cpu && (definition.has(Traits::kMakesCompound) || definition.has(Traits::kOnAnyDevice))) {
    add_kernel(handle, key, KernelFunction::makeFromBoxedFunction<run_compound>());
  } else if (on_cpu || runs_whole(handle) || is_always_substituted(handle)) {
    GenericKernel kernel = GenericKernel::of(handle);
    add_kernel(handle, key, std::move(kernel.function), kernel.signature, "Keel's generic kernel");
  } else if (target().id == Target::kCuda && handle.schema().name().starts_with("aten::_foreach_") &&
             composite_key(handle)) {
    add_kernel(handle, key, KernelFunction::makeFromBoxedFunction<call_for_each>());
  } else if (handle.hasKernelForDispatchKey(key)) {
    add_kernel(
        handle, key,
        composite_key(handle) ? KernelFunction::makeFromBoxedFunction<call_composite>() : kernel_in_place_of(key));
  }
}

void add_kernels(const c10::OperatorHandle& handle) {
  if (definition_of(handle.schema().name()).has(Traits::kCpuOnly)) {
    return;
  }
  add_dense_kernel(handle);
  for (const auto& [theirs, ours] :
       {std::pair(DispatchKey::NestedTensorCPU, target().nested), std::pair(DispatchKey::SparseCPU, target().sparse),
        std::pair(DispatchKey::SparseCsrCPU, target().compressed)}) {
    if (handle.hasKernelForDispatchKey(theirs) || handle.hasKernelForDispatchKey(ours)) {
      add_kernel(handle, ours, kernel_in_place_of(ours));
    }
  }
  // The fallback would lose to a composite kernel, whose errors mislead.
  if (handle.hasKernelForDispatchKey(target().quantized) ||
      (handle.hasKernelForDispatchKey(DispatchKey::QuantizedCPU) && composite_key(handle))) {
    add_kernel(handle, target().quantized, kernel_in_place_of(target().quantized));
  }
}

}  // namespace

KernelFunction kernel_in_place_of(DispatchKey key) {
  if (key == target().dense) {
    return KernelFunction::makeFromBoxedFunction<launch_foreign>();
  }
  return key == target().quantized ? KernelFunction::makeFromBoxedFunction<refuse_layout>()
                                   : KernelFunction::makeFromBoxedFunction<run_compound>();
}

void register_operators() {
  const Silence silence;  // PyTorch warns of a kernel that hides another.
  Allocations::install();
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    // Keel's own operators stand for kernels that the chip has.
    const bool is_known = name.name.starts_with("aten::") || name.name.starts_with("_keel::");
    if (const auto handle = is_known ? dispatcher.findSchema(name) : std::nullopt) {
      add_kernels(*handle);
    }
  }

  register_own_kernels();

  new_library("_", target().dense).fallback(torch::CppFunction::makeFromBoxedFunction<launch_without_kernel>());
  new_library("_", target().quantized).fallback(torch::CppFunction::makeFromBoxedFunction<refuse_layout>());
  // Every build of PyTorch has CUDA's autocast.
  if (target().is_private_use()) {
    new_library("_", target().autocast).fallback(torch::CppFunction::makeFallthrough());
    register_autocast(new_library("aten", target().autocast));
  }
}

}  // namespace keel::ops
