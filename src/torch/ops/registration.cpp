#include "ops/registration.h"

#include "ops/allocations.h"
#include "ops/launch.h"
#include "ops/layout.h"
#include "ops/nested.h"

namespace keel::ops {
namespace {

using c10::DispatchKey;

// Composite operators that choose their code by device type. They run whole, as they do on the CPU.
constexpr std::array kRunWhole{"aten::mode", "aten::convolution", "aten::convolution_backward", "aten::_convolution"};

constexpr std::array kMakeNested{"aten::_nested_tensor_from_mask", "aten::_nested_from_padded"};

// The CPU's key for each layout that the device lacks, and the device's.
constexpr std::array kRefusedLayouts{std::pair(DispatchKey::SparseCPU, DispatchKey::SparsePrivateUse1),
                                     std::pair(DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrPrivateUse1),
                                     std::pair(DispatchKey::QuantizedCPU, DispatchKey::QuantizedPrivateUse1)};

// One ATen operator's kernel. Its description is made on first use, which keeps importing quick.
class GenericKernel final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) {
    const Operator* op = operator_.load(std::memory_order_acquire);
    if (op == nullptr) [[unlikely]] {
      auto made = std::make_unique<Operator>(handle);
      if (operator_.compare_exchange_strong(op, made.get())) {
        op = made.release();  // Plans refer to it for the rest of the process's life.
      }
    }
    launch(*op, *stack);
  }

 private:
  std::atomic<const Operator*> operator_{nullptr};
};

// Other libraries' operators can be unregistered and defined anew, so nothing about them is kept.
void fallback(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  Operator op(handle);
  op.foreign = true;
  launch(op, *stack);
}

void refuse_layout(const c10::OperatorHandle& handle, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, handle.schema().name(), kUnsupportedLayout);
}

// Registrations last as long as their library or handle, which is for ever.
torch::Library& new_library(const char* name, DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

// Library::impl() would parse each name again.
void add_kernel(const c10::OperatorHandle& handle, DispatchKey key, c10::KernelFunction kernel, const char* label) {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  registrations->push_back(c10::Dispatcher::singleton().registerImpl(handle.operator_name(), key, std::move(kernel),
                                                                     std::nullopt, nullptr, label));
}

template <size_t count>
bool is_listed(const c10::OperatorHandle& handle, const std::array<const char*, count>& names) {
  return std::ranges::find(names, handle.schema().name()) != names.end();
}

bool has_composite_kernel(const c10::OperatorHandle& handle) {
  return handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
         handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
}

void add_kernels(const c10::OperatorHandle& handle) {
  const auto nested = [] { return c10::KernelFunction::makeFromBoxedFunction<run_nested>(); };
  if (handle.hasKernelForDispatchKey(DispatchKey::NestedTensorCPU)) {
    add_kernel(handle, DispatchKey::NestedTensorPrivateUse1, nested(), "Keel's nested kernel");
  }
  // The fallback would lose to their composite kernels, whose errors mislead.
  for (const auto& [theirs, ours] : kRefusedLayouts) {
    if (handle.hasKernelForDispatchKey(theirs) && has_composite_kernel(handle)) {
      add_kernel(handle, ours, c10::KernelFunction::makeFromBoxedFunction<refuse_layout>(), "Keel's refusal");
    }
  }
  if (is_listed(handle, kMakeNested)) {
    add_kernel(handle, DispatchKey::PrivateUse1, nested(), "Keel's nested kernel");
  } else if (!handle.hasKernelForDispatchKey(DispatchKey::PrivateUse1) &&
             (handle.hasKernelForDispatchKey(DispatchKey::CPU) || is_listed(handle, kRunWhole))) {
    add_kernel(handle, DispatchKey::PrivateUse1,
               c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<GenericKernel>()), "Keel's generic kernel");
  }
}

}  // namespace

void register_operators() {
  Allocations::install();

  torch::Library& aten = new_library("aten", DispatchKey::PrivateUse1);
  register_tensor_operators(aten);
  register_copy_operators(aten);
  register_composite_operators(aten);
  register_recurrent_operators(aten);

  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (const auto handle = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt) {
      add_kernels(*handle);
    }
  }
  new_library("_", DispatchKey::PrivateUse1).fallback(torch::CppFunction::makeFromBoxedFunction<fallback>());
  for (const auto& [theirs, key] : kRefusedLayouts) {
    new_library("_", key).fallback(torch::CppFunction::makeFromBoxedFunction<refuse_layout>());
  }

  new_library("_", DispatchKey::AutocastPrivateUse1).fallback(torch::CppFunction::makeFallthrough());
  register_autocast(new_library("aten", DispatchKey::AutocastPrivateUse1));
}

}  // namespace keel::ops
