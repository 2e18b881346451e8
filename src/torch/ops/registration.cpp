#include "ops/registration.h"

#include "ops/allocations.h"
#include "ops/launch.h"

namespace keel::ops {
namespace {

using c10::DispatchKey;

// Composite operators that choose their code by device type. They run whole, as they do on the CPU.
constexpr std::array kRunWhole{"aten::convolution", "aten::convolution_backward", "aten::_convolution"};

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

bool returns_view(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
}

bool needs_generic_kernel(const c10::OperatorHandle& handle) {
  return !handle.hasKernelForDispatchKey(DispatchKey::PrivateUse1) && !returns_view(handle.schema()) &&
         (handle.hasKernelForDispatchKey(DispatchKey::CPU) ||
          std::ranges::find(kRunWhole, handle.schema().name()) != kRunWhole.end());
}

// Registrations last as long as their library, which is for ever.
torch::Library& new_library(const char* name) {
  return *new torch::Library(torch::Library::IMPL, name, DispatchKey::PrivateUse1, __FILE__, __LINE__);
}

}  // namespace

void register_operators() {
  Allocations::install();

  torch::Library& aten = new_library("aten");
  register_tensor_operators(aten);
  register_copy_operators(aten);
  register_composite_operators(aten);

  auto& dispatcher = c10::Dispatcher::singleton();
  auto* registrations = new std::vector<c10::RegistrationHandleRAII>;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (handle && needs_generic_kernel(*handle)) {
      // Library::impl() would parse each name again.
      registrations->push_back(dispatcher.registerImpl(
          name, DispatchKey::PrivateUse1, c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<GenericKernel>()),
          std::nullopt, nullptr, "registered by Keel"));
    }
  }
  new_library("_").fallback(torch::CppFunction::makeFromBoxedFunction<fallback>());
}

}  // namespace keel::ops
