// Attention as two operators of Keel's own, so that it is launched, captured and checked like any other.

#include "launch/launch.h"
#include "ops/attention.h"

namespace keel::ops::attention {
namespace {

constexpr const char* kProblem =
    "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? slopes, Tensor? seed, Tensor? query_starts, "
    "Tensor? key_starts, Tensor? key_lengths, Tensor? key_skips, Tensor? block_table, int left, int right, "
    "bool from_end, float scale, float dropout, float softcap";

constexpr const char* kForward = "*, Tensor(a!) out, Tensor(b!)? lse";
constexpr const char* kBackward =
    "Tensor out, Tensor lse, Tensor out_gradient, *, Tensor(a!) query_gradient, Tensor(b!) key_gradient, "
    "Tensor(c!) value_gradient, Tensor(d!)? bias_gradient";

// The fields are in the schemas' order. The forward pass ends with `lse`.
template <class Call>
auto fields_of(Call& c) {
  return std::tie(c.query, c.key, c.value, c.bias, c.slopes, c.seed, c.query_starts, c.key_starts, c.key_lengths,
                  c.key_skips, c.block_table, c.left, c.right, c.from_end, c.scale, c.dropout, c.softcap, c.out, c.lse,
                  c.out_gradient, c.query_gradient, c.key_gradient, c.value_gradient, c.bias_gradient);
}

template <void (*compute)(const Attention&)>
void run(const c10::OperatorHandle& /*handle*/, torch::jit::Stack* stack) {
  Attention call;
  size_t next = 0;
  const auto take = [&]<class Field>(Field& field) {
    if (next < stack->size()) {
      field = (*stack)[next++].to<Field>();
    }
  };
  std::apply([&](auto&... fields) { (take(fields), ...); }, fields_of(call));
  stack->clear();
  compute(call);
}

void launch(const ops::Operator& op, const Attention& call) {
  auto arguments = std::apply([](const auto&... fields) { return torch::jit::Stack{fields...}; }, fields_of(call));
  ops::launch(op, std::span(arguments).first(op.parameters.size()));
}

const ops::Operator* find(const char* name) {
  return new ops::Operator(c10::Dispatcher::singleton().findSchemaOrThrow(name, ""));
}

}  // namespace

void Attention::forward() const {
  static const ops::Operator* const op = find("_keel::attention");
  launch(*op, *this);
}

void Attention::backward() const {
  static const ops::Operator* const op = find("_keel::attention_backward");
  launch(*op, *this);
}

void define_own_operators() {
  auto& library = *new torch::Library(torch::Library::FRAGMENT, "_keel", std::nullopt, __FILE__, __LINE__);
  library.def(c10::str("attention(", kProblem, ", ", kForward, ") -> ()").c_str());
  library.def(c10::str("attention_backward(", kProblem, ", ", kBackward, ") -> ()").c_str());
  library.impl("attention", c10::kCPU, torch::CppFunction::makeFromBoxedFunction<run<compute_forward>>());
  library.impl("attention_backward", c10::kCPU, torch::CppFunction::makeFromBoxedFunction<run<compute_backward>>());
}

}  // namespace keel::ops::attention
