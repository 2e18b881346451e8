// Takes the usual calls of four composite operators whole, with their gradients. Any other call, and so any wrong one,
// goes PyTorch's way.

#include <ATen/ExpandUtils.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "core/library.h"
#include "core/target.h"
#include "plan/values.h"
#include "routing/whole.h"

namespace keel::routing {
namespace {

using Shape = std::optional<c10::DimVector>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr size_t kMostTensors = 4;

c10::IntArrayRef shape_at(ops::Values arguments, size_t index) { return arguments[index].toTensor().sizes(); }

// Returns whether the argument is absent, or has the first one's type.
bool is_alike(ops::Values arguments, size_t index) {
  return !ops::is_defined_tensor(arguments[index]) ||
         arguments[index].toTensor().dtype() == arguments[0].toTensor().dtype();
}

bool is_alike(ops::Values arguments, size_t index, c10::IntArrayRef shape) {
  return is_alike(arguments, index) &&
         (!ops::is_defined_tensor(arguments[index]) || shape_at(arguments, index) == shape);
}

Shape of_linear(ops::Values arguments) {
  c10::DimVector shape(shape_at(arguments, 0));
  const c10::IntArrayRef weight = shape_at(arguments, 1);
  if (shape.empty() || weight.size() != 2 || shape.back() != weight[1] || !is_alike(arguments, 1) ||
      !is_alike(arguments, 2, weight[0])) {
    return std::nullopt;
  }
  shape.back() = weight[0];
  return shape;
}

// A matrix on the left is mm's, also against a batch, whose gradient PyTorch then leaves transposed.
Shape of_matmul(ops::Values arguments) {
  const c10::IntArrayRef a = shape_at(arguments, 0);
  const c10::IntArrayRef b = shape_at(arguments, 1);
  if (a.size() < 3 || b.size() < 2 || a.back() != b[b.size() - 2] || !is_alike(arguments, 1) ||
      !at::are_expandable(a.slice(0, a.size() - 2), b.slice(0, b.size() - 2))) {
    return std::nullopt;
  }
  c10::DimVector shape = at::infer_size_dimvector(a.slice(0, a.size() - 2), b.slice(0, b.size() - 2));
  shape.append({a[a.size() - 2], b.back()});
  return shape;
}

Shape reduced(c10::IntArrayRef shape, const c10::IValue& reduction) {
  return reduction.toInt() == at::Reduction::None ? c10::DimVector(shape) : c10::DimVector();
}

Shape of_cross_entropy(ops::Values arguments) {
  const c10::IntArrayRef x = shape_at(arguments, 0);
  const double smoothing = arguments[5].toDouble();
  const bool is_usual = x.size() == 2 && arguments[1].toTensor().scalar_type() == c10::kLong &&
                        shape_at(arguments, 1) == x.slice(0, 1) && is_alike(arguments, 2, x[1]) && smoothing >= 0 &&
                        smoothing <= 1;
  return is_usual ? reduced(x[0], arguments[3]) : std::nullopt;
}

Shape of_bce_with_logits(ops::Values arguments) {
  const c10::IntArrayRef x = shape_at(arguments, 0);
  const auto broadcasts = [&](size_t index) {
    return is_alike(arguments, index) &&
           (!ops::is_defined_tensor(arguments[index]) || at::is_expandable_to(shape_at(arguments, index), x));
  };
  return is_alike(arguments, 1, x) && broadcasts(2) && broadcasts(3) ? reduced(x, arguments[4]) : std::nullopt;
}

// A tensor that is traced, batched or dual needs the parts.
bool is_ordinary(const at::Tensor& tensor) {
  return target().owns(tensor.device()) && tensor.layout() == c10::kStrided && !tensor.is_nested() &&
         !at::isTensorSubclassLike(tensor) && !tensor._is_zerotensor() && !tensor._fw_grad(0).defined() &&
         tensor.numel() != 0;
}

struct Composite {
  const char* name;
  const char* own_name;
  size_t differentiable;  // Its backward form has gradients for this many leading arguments.
  Shape (*shape_of)(ops::Values arguments);
  c10::DispatchKey original = c10::DispatchKey::CompositeImplicitAutograd;

  c10::OperatorHandle handle() const { return c10::Dispatcher::singleton().findSchemaOrThrow(name, ""); }

  Shape accepts(ops::Values arguments) const {
    const at::Tensor& first = arguments[0].toTensor();
    for (size_t index = 0; index < arguments.size(); ++index) {
      if (!ops::is_defined_tensor(arguments[index])) {
        continue;
      }
      const at::Tensor& tensor = arguments[index].toTensor();
      if (!is_ordinary(tensor) || tensor.device() != first.device() || !tensor.is_contiguous() ||
          (index >= differentiable && tensor.requires_grad())) {
        return std::nullopt;
      }
    }
    return first.is_floating_point() ? shape_of(arguments) : std::nullopt;
  }
};

const std::array kComposites{
    Composite{.name = "aten::linear", .own_name = "linear", .differentiable = 3, .shape_of = of_linear},
    Composite{.name = "aten::matmul", .own_name = "matmul", .differentiable = 2, .shape_of = of_matmul},
    Composite{.name = "aten::cross_entropy_loss",
              .own_name = "cross_entropy",
              .differentiable = 1,
              .shape_of = of_cross_entropy},
    Composite{.name = "aten::binary_cross_entropy_with_logits",
              .own_name = "bce_with_logits",
              .differentiable = 1,
              .shape_of = of_bce_with_logits,
              .original = c10::DispatchKey::Autograd},
};

// This serves a gradient that is itself differentiated or batched.
variable_list gradients_by_parts(const Composite& composite, torch::jit::Stack stack, const std::vector<bool>& wanted,
                                 const at::Tensor& gradient) {
  const bool creates_graph = at::GradMode::is_enabled();
  const at::AutoGradMode recording(true);
  variable_list inputs;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (wanted[index]) {
      // Each input gets an alias of its own, in case two are one tensor.
      stack[index] = inputs.emplace_back(stack[index].toTensor().alias());
    }
  }
  composite.handle().callBoxedForDispatchKey(composite.original, stack);
  return torch::autograd::grad({stack[0].toTensor()}, inputs, {gradient}, creates_graph, creates_graph);
}

variable_list gradients_at_once(const Composite& composite, torch::jit::Stack stack, const std::vector<bool>& wanted,
                                const at::Tensor& gradient) {
  variable_list gradients;
  for (size_t index = 0; index < wanted.size(); ++index) {
    stack.emplace_back();
    if (wanted[index]) {
      stack.back() = gradients.emplace_back(at::empty(shape_at(stack, index), gradient.options()));
    }
  }
  stack.emplace(stack.begin(), gradient);
  own_operator(std::string(composite.own_name) + "_backward").callBoxed(stack);
  return gradients;
}

struct Whole : torch::autograd::Function<Whole> {
  using Input = const std::optional<at::Tensor>&;

  // The tensors come first in the stack. They are given again so that autograd sees them.
  static at::Tensor forward(AutogradContext* context, Input a, Input b, Input c, Input d, size_t which,
                            torch::jit::Stack* stack, c10::IntArrayRef shape) {
    const Composite& composite = kComposites.at(which);
    variable_list tensors;
    std::vector<bool> wanted;
    for (Input each : {a, b, c, d}) {
      tensors.push_back(each.value_or(at::Tensor()));
      wanted.push_back(each && each->requires_grad());
    }
    wanted.resize(composite.differentiable);
    torch::jit::Stack others = *stack;
    std::ranges::replace_if(others, &c10::IValue::isTensor, c10::IValue());
    context->save_for_backward(tensors);
    context->saved_data["call"] =
        c10::ivalue::Tuple::create(static_cast<int64_t>(which), wanted, c10::ivalue::Tuple::create(others));

    at::Tensor out = at::empty(shape, tensors[0].options());
    stack->emplace_back(out);
    const at::AutoDispatchBelowADInplaceOrView below;
    own_operator(composite.own_name).callBoxed(*stack);
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradient) {
    const auto& call = context->saved_data["call"].toTupleRef().elements();
    const auto wanted = call[1].to<std::vector<bool>>();
    torch::jit::Stack stack = call[2].toTupleRef().elements().vec();
    const variable_list tensors = context->get_saved_variables();
    for (size_t index = 0; index < tensors.size(); ++index) {
      if (tensors[index].defined()) {
        stack[index] = tensors[index];
      }
    }
    const auto compute =
        at::GradMode::is_enabled() || !is_ordinary(gradient[0]) ? gradients_by_parts : gradients_at_once;
    const variable_list found = compute(kComposites.at(call[0].toInt()), std::move(stack), wanted, gradient[0]);
    variable_list all(kMostTensors + 3);
    for (size_t index = 0, next = 0; index < wanted.size(); ++index) {
      all[index] = wanted[index] ? found[next++] : at::Tensor();
    }
    return all;
  }
};

class Diversion final : public c10::OperatorKernel {
 public:
  explicit Diversion(size_t which) : which_(which) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) const {
    const size_t count = handle.schema().arguments().size();
    const Shape shape = kComposites.at(which_).accepts(torch::jit::last(*stack, count));
    if (!shape) {
      handle.callBoxedForDispatchKey(kComposites.at(which_).original, *stack);
      return;
    }
    torch::jit::Stack arguments = torch::jit::pop(*stack, count);
    const auto tensor = [&](size_t index) {
      return index < count && ops::is_defined_tensor(arguments[index]) ? std::optional(arguments[index].toTensor())
                                                                       : std::nullopt;
    };
    stack->emplace_back(
        Whole::apply(tensor(0), tensor(1), tensor(2), tensor(3), which_, &arguments, c10::IntArrayRef(*shape)));
  }

 private:
  size_t which_;
};

}  // namespace

void divert_composites() {
  const c10::DispatchKey key = c10::getAutogradKeyFromBackend(c10::toBackendComponent(target().dense));
  auto& aten = new_library("aten", key);
  for (size_t which = 0; which < kComposites.size(); ++which) {
    if (const std::string name = kComposites.at(which).own_name; is_routed(name) && is_routed(name + "_backward")) {
      aten.impl(kComposites.at(which).name,
                torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Diversion>(which)));
    }
  }
}

}  // namespace keel::routing
