#include "routing/whole.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/native_dropout_native.h>
#include <torch/library.h>

#include "common/whole_operators.h"
#include "core/library.h"
#include "core/silence.h"
#include "core/target.h"
#include "launch/generic_kernel.h"
#include "routing/library.h"

namespace keel::routing {
namespace {

template <class Kernel>
void define(torch::Library& library, const std::string& name, const std::string& parameters, Kernel kernel) {
  library.def(c10::str(name, "(", parameters, ") -> ()").c_str());
  library.impl(name.c_str(), c10::kCPU, kernel);
  new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerImpl(
      {"_keel::" + name, ""}, target().dense, ops::GenericKernel::of(own_operator(name)).function, std::nullopt,
      nullptr, "Keel's generic kernel"));
}

// A backward form takes the gradient, the forward form's inputs, and a place for each of their gradients.
template <class Forward, class Backward>
void define_pair(torch::Library& library, const std::string& name, const char* inputs, const char* gradients,
                 Forward forward, Backward backward) {
  define(library, name, c10::str(inputs, ", *, Tensor(a!) out"), forward);
  define(library, name + "_backward", c10::str("Tensor dout, ", inputs, ", *, ", gradients), backward);
}

void define_whole_operators() {
  auto& library = *new torch::Library(torch::Library::FRAGMENT, "_keel", std::nullopt, __FILE__, __LINE__);
  define_pair(library, "linear", "Tensor x, Tensor weight, Tensor? bias",
              "Tensor(a!)? dx, Tensor(b!)? dweight, Tensor(c!)? dbias", whole::linear, whole::linear_backward);
  define_pair(library, "matmul", "Tensor a, Tensor b", "Tensor(a!)? da, Tensor(b!)? db", whole::matmul,
              whole::matmul_backward);
  define_pair(library, "cross_entropy",
              "Tensor x, Tensor target, Tensor? weight, int reduction, int ignore_index, float smoothing",
              "Tensor(a!) dx", whole::cross_entropy, whole::cross_entropy_backward);
  define_pair(library, "bce_with_logits",
              "Tensor x, Tensor target, Tensor? weight, Tensor? positive_weight, int reduction", "Tensor(a!) dx",
              whole::bce_with_logits, whole::bce_with_logits_backward);
  define(library, "dropout", "Tensor x, float p, Generator? generator, *, Tensor(a!) out, Tensor(b!) mask",
         whole::dropout);

  // torch_keel/_patches/optimizers.py calls these.
  const std::string both = "Tensor(a!) parameter, Tensor gradient, ";
  const std::string adam = both +
                           "Tensor(b!) average, Tensor(c!) square, Tensor(d!)? max_square, float lr, float beta1, "
                           "float beta2, float eps, float decay, Scalar step, bool amsgrad";
  define(library, "adam", adam, whole::adam<false>);
  define(library, "adamw", adam, whole::adam<true>);
  define(library, "sgd",
         both + "Tensor(b!)? velocity, float lr, float momentum, float dampening, float decay, bool nesterov",
         whole::sgd);
  define(library, "rmsprop",
         both +
             "Tensor(b!) square, Tensor(c!)? average, Tensor(d!)? velocity, float lr, float alpha, float eps, float "
             "decay, float momentum, bool centered",
         whole::rmsprop);
  define(library, "adadelta",
         both + "Tensor(b!) square, Tensor(c!) changes, float lr, float rho, float eps, float decay", whole::adadelta);
}

// DIOPI's mask is bytes.
std::tuple<at::Tensor, at::Tensor> dropout(const at::Tensor& x, double p, std::optional<bool> train) {
  const bool drops_some = p > 0 && p < 1;
  if (!train.value_or(true) || !drops_some || x.numel() == 0 || !x.is_floating_point()) {
    return at::native::native_dropout_cpu(x, p, train);
  }
  static const c10::OperatorHandle handle = own_operator("dropout");
  const at::Tensor out = at::empty_like(x);
  const at::Tensor mask = at::empty_like(x, c10::kBool);
  torch::jit::Stack stack{x, p, std::nullopt, out, mask.view(c10::kByte)};
  handle.callBoxed(stack);
  return {out, mask};
}

// DIOPI has no function for dropout's backward pass.
at::Tensor dropout_backward(const at::Tensor& gradient, const at::Tensor& mask, double scale) {
  return gradient * mask * scale;
}

}  // namespace

bool is_routed(const std::string& name) { return library_info()->functions.contains(name); }

// As CUDA, a call has to be checked, and has to allocate, operator by operator.
void register_whole_operators() {
  if (library_info() == nullptr || target().rejects_misuse) {
    return;
  }
  const Silence silence;  // PyTorch warns of a kernel that hides another.
  define_whole_operators();
  ops::Define("_keel::sgd _keel::adam _keel::adamw _keel::rmsprop _keel::adadelta").traits(ops::Traits::kFreeNumbers);
  divert_composites();
  if (is_routed("dropout")) {
    auto& aten = new_library("aten", target().dense);
    aten.impl("native_dropout", TORCH_FN(dropout));
    aten.impl("native_dropout_backward", TORCH_FN(dropout_backward));
  }
}

}  // namespace keel::routing
