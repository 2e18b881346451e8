#include "launch/generic_kernel.h"

#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/add_ops.h>
#include <ATen/ops/addcmul_ops.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/fill_ops.h>
#include <ATen/ops/gelu_ops.h>
#include <ATen/ops/index_select_ops.h>
#include <ATen/ops/mul_ops.h>
#include <ATen/ops/pow_ops.h>
#include <ATen/ops/relu_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/where_ops.h>

#include "launch/borrowed.h"
#include "launch/launch.h"

namespace keel::ops {
namespace {

// The operator's description is made on first use, which keeps importing quick.
class LazyKernel : public c10::OperatorKernel {
 public:
  explicit LazyKernel(c10::OperatorHandle handle) : handle_(std::move(handle)) {}

 protected:
  const Operator& op() {
    const Operator* known = operator_.load(std::memory_order_acquire);
    if (known == nullptr) [[unlikely]] {
      auto made = std::make_unique<Operator>(handle_);
      if (operator_.compare_exchange_strong(known, made.get())) {
        known = made.release();  // Plans refer to it for the rest of the process's life.
      }
    }
    return *known;
  }

 private:
  const c10::OperatorHandle handle_;
  std::atomic<const Operator*> operator_{nullptr};
};

void launch_on_stack(const Operator& op, torch::jit::Stack& stack) {
  const std::span<c10::IValue> arguments = std::span(stack).last(op.parameters.size());
  Results results = launch(op, arguments);
  for (size_t index = 0; index < results.size(); ++index) {
    if (const int parameter = op.returned_parameters[index]; parameter >= 0) {
      results[index] = arguments[parameter];
    }
  }
  torch::jit::drop(stack, arguments.size());
  std::ranges::move(results, std::back_inserter(stack));
}

// Serves any operator. The dispatcher copies the arguments to a stack for it.
class BoxedLaunch final : public LazyKernel {
 public:
  using LazyKernel::LazyKernel;

  void operator()(const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) {
    launch_on_stack(op(), *stack);
  }
};

// Serves the operators of one C++ signature, and spares them those copies. They return one new tensor, or their first
// argument.
template <class Signature>
class DirectLaunch;

template <class Result, class... Arguments>
class DirectLaunch<Result(Arguments...)> final : public LazyKernel {
 public:
  using LazyKernel::LazyKernel;

  [[gnu::flatten]] Result operator()(Arguments... arguments) {
    Borrowed borrowed(arguments...);
    if constexpr (std::is_reference_v<Result>) {
      launch(op(), borrowed.values());
      return std::get<0>(std::tie(arguments...));
    } else {
      return std::move(launch(op(), borrowed.values())[0]).toTensor();
    }
  }
};

// ATen derives an operator's C++ signature from the types in its schema, and from which of them are written.
bool have_one_signature(const c10::FunctionSchema& a, const c10::FunctionSchema& b) {
  const auto is_written = [](const c10::Argument& x) { return x.alias_info() != nullptr && x.alias_info()->isWrite(); };
  const auto alike = [&](const c10::Argument& x, const c10::Argument& y) {
    return is_written(x) == is_written(y) && *x.real_type() == *y.real_type();
  };
  return std::ranges::equal(a.arguments(), b.arguments(), alike) && std::ranges::equal(a.returns(), b.returns(), alike);
}

template <class Example>
std::optional<GenericKernel> direct_if_like(const c10::OperatorHandle& handle) {
  using Signature = Example::schema;
  static const auto example = c10::Dispatcher::singleton().findSchemaOrThrow(Example::name, Example::overload_name);
  if (!have_one_signature(handle.schema(), example.schema())) {
    return std::nullopt;
  }
  return GenericKernel{.function = c10::KernelFunction::makeFromUnboxedFunctor<false, DirectLaunch<Signature>>(
                           std::make_unique<DirectLaunch<Signature>>(handle)),
                       .signature = c10::impl::CppSignature::make<Signature>()};
}

// These are an example of each signature that small, frequent operators have.
constexpr std::array kDirectSignatures{
    direct_if_like<at::_ops::relu>,
    direct_if_like<at::_ops::relu_>,
    direct_if_like<at::_ops::mul_Tensor>,
    direct_if_like<at::_ops::mul__Tensor>,
    direct_if_like<at::_ops::add_Tensor>,
    direct_if_like<at::_ops::add__Tensor>,
    direct_if_like<at::_ops::pow_Tensor_Scalar>,
    direct_if_like<at::_ops::fill__Scalar>,
    direct_if_like<at::_ops::where_self>,
    direct_if_like<at::_ops::addcmul_>,
    direct_if_like<at::_ops::addmm>,
    direct_if_like<at::_ops::sum_dim_IntList>,
    direct_if_like<at::_ops::_softmax>,
    direct_if_like<at::_ops::gelu>,
    direct_if_like<at::_ops::index_select>,
};

}  // namespace

GenericKernel GenericKernel::of(const c10::OperatorHandle& handle) {
  for (const auto direct : kDirectSignatures) {
    if (auto kernel = direct(handle)) {
      return *std::move(kernel);
    }
  }
  return {.function = c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<BoxedLaunch>(handle)),
          .signature = std::nullopt};
}

// Other libraries' operators can be unregistered and defined anew, so nothing about them is kept.
void launch_foreign(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  Operator op(handle);
  op.foreign = true;
  launch_on_stack(op, *stack);
}

}  // namespace keel::ops
