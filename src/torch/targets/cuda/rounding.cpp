#include "targets/cuda/rounding.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <numeric>

#include "execute/widening.h"
#include "plan/call.h"
#include "targets/cuda/checks.h"
#include "targets/cuda/narrow_sums.h"

namespace keel::cuda {
namespace {

using at::Tensor;
using ops::Call;
using ops::Rounded;

constexpr int64_t kLeastPixels = 256;

// So few additions often come in the same order on a GPU, and then a program may get away with relying on it.
constexpr int64_t kMostInOrder = 1024;

bool is_all_float32(const Call& call) {
  return std::ranges::all_of(call.operands(), [](const auto& it) { return it.tensor->scalar_type() == c10::kFloat; });
}

// Only Hopper's thresholds have been measured. There one product uses TF32 at any size, and a batch only if it is deep.
template <size_t first>
bool multiplies_in_tf32(const Call& call) {
  const Tensor& left = call.arguments()[first].toTensor();
  const Tensor& right = call.arguments()[first + 1].toTensor();
  if (!call.state().tf32_products || !is_all_float32(call) || left.dim() < 2 || right.dim() < 2) {
    return false;
  }
  const int64_t side = std::min(left.size(-2), right.size(-1));
  const int64_t depth = left.size(-1);
  if (gpu().capability != 90) {
    return std::min(side, depth) >= 16;
  }
  const bool is_batch = left.dim() > 2 && left.size(0) > 1;
  return std::min(side, depth) >= 2 && (!is_batch || std::max(side, depth) >= 256);
}

template <size_t first>
void round_factors(const Rounded& call) {
  for (const size_t parameter : {first, first + 1}) {
    call.stack[parameter] = rounded_to_tf32(call.stack[parameter].toTensor());
  }
  call.kernel(call.stack);
}

bool convolves_in_tf32(const Call& call) {
  const Tensor& weight = call["weight"].toTensor();
  const Tensor& input = call["input"].toTensor();
  if (!call.state().tf32_convolutions || !is_all_float32(call) || call["groups"].toInt() != 1 || weight.dim() <= 2 ||
      input.dim() <= 2) {
    return false;
  }
  // With fewer channels, tensor cores are often not worth the transposes.
  const bool needs_transposes = weight.numel() != weight.size(0) * weight.size(1) &&
                                input.suggest_memory_format() == at::MemoryFormat::Contiguous &&
                                weight.suggest_memory_format() == at::MemoryFormat::Contiguous;
  return std::min(weight.size(0), weight.size(1)) >= (needs_transposes ? 64 : 32) &&
         input.numel() >= kLeastPixels * input.size(1);
}

void round_convolution(const Rounded& call) {
  if (call.schema.returns().size() == 1) {
    round_factors<0>(call);
    return;
  }
  const Tensor gradient = call.stack[0].toTensor();
  call.stack[0] = rounded_to_tf32(gradient);
  round_factors<1>(call);
  // The bias's gradient is a plain sum.
  if (ops::is_defined_tensor(call.stack[2])) {
    c10::DimVector others(gradient.dim() - 1);
    std::iota(others.begin() + 1, others.end(), 2);
    call.stack[2].toTensor().copy_(gradient.sum(others));
  }
}

bool has_many_additions(const Call& call, const c10::IValue& values) {
  return !call.state().deterministic && ops::is_defined_tensor(values) && values.toTensor().numel() > kMostInOrder &&
         !c10::isIntegralType(values.toTensor().scalar_type(), /*includeBool=*/true);
}

// bincount has other names for the two.
std::optional<int> position_of_values(const c10::FunctionSchema& schema) {
  const auto names = {"source", "src", "weights"};
  const auto* found = std::ranges::find_if(names, [&](auto name) { return bool(schema.argumentIndexWithName(name)); });
  return found != names.end() ? schema.argumentIndexWithName(*found) : std::nullopt;
}

bool adds_by_index(const Call& call) {
  const auto values = position_of_values(call.op().handle.schema());
  const bool overwrites = call["accumulate"].isBool() ? !call["accumulate"].toBool()
                                                      : call.op().stem() == "scatter" && call["reduce"].isNone();
  return (values && !overwrites && has_many_additions(call, call.arguments()[*values])) ||
         (!call.state().deterministic && adds_in_16_bits(call.op().handle.schema(), call.arguments()));
}

Tensor rolled(const Tensor& tensor, int64_t shift, int64_t dim) {
  return ops::unexpanded(tensor, tensor.dim()).roll(shift, dim).expand(tensor.sizes());
}

// The additions start at another place. Arguments that do not fit each other are left for the kernel to refuse.
void rotate_additions(const Rounded& call) {
  c10::IValue& given_index = call.stack[call.schema.argumentIndexWithName("index").value_or(0)];
  c10::IValue& given_values = call.stack[position_of_values(call.schema).value()];
  Tensor index = given_index.toTensor();
  Tensor values = given_values.toTensor();
  int64_t dim = 0;
  if (const auto along = call.schema.argumentIndexWithName("dim")) {
    dim = c10::maybe_wrap_dim(call.stack[*along].toInt(), values.dim());
  } else if (call.schema.name() == "aten::put_") {
    index = index.reshape(-1);
    values = values.reshape(-1);
  }
  const bool is_by_element = call.schema.name().starts_with("aten::scatter");
  for (int64_t each = 0; is_by_element && each < std::min(index.dim(), values.dim()); ++each) {
    values = values.slice(each, 0, index.size(each));
  }
  const bool fits = is_by_element ? index.sizes() == values.sizes() : index.sizes().equals({values.size(dim)});
  if (const int64_t length = values.size(dim); fits && length > 2) {
    const auto shift = static_cast<int64_t>(at::Philox4_32(call.turn)() % length);
    given_index = rolled(index, shift, is_by_element ? dim : 0);
    given_values = rolled(values, shift, dim);
  }
}

void add_by_index(const Rounded& call) {
  if (call.stack[position_of_values(call.schema).value()].toTensor().numel() > kMostInOrder) {
    rotate_additions(call);
  }
  if (adds_in_16_bits(call.schema, call.stack)) {
    add_by_index_in_16_bits(call);
  } else {
    call.kernel(call.stack);
  }
}

// Some of the gradient's elements are added before the others.
void split_additions(const Rounded& call) {
  const Tensor gradient = call.stack[0].toTensor();
  const Tensor is_early = at::empty({gradient.size(-1)}, c10::kBool);
  std::generate_n(is_early.mutable_data_ptr<bool>(), is_early.numel(),
                  [words = at::Philox4_32(call.turn)]() mutable { return words() % 2 == 0; });
  const auto part = [&](const Tensor& is_left_out) { return gradient.clone().masked_fill_(is_left_out, 0); };
  torch::jit::Stack early = call.stack;
  early[0] = part(is_early.logical_not());
  call.kernel(early);
  early = ops::map_all_tensors(early, [](const Tensor& result) { return result.clone(); });
  call.stack[0] = part(is_early);
  call.kernel(call.stack);
  for (size_t index = 0; index < early.size(); ++index) {
    if (ops::is_defined_tensor(early[index])) {
      call.stack[index].toTensor().add_(early[index].toTensor());
    }
  }
}

}  // namespace

Tensor rounded_to_tf32(const Tensor& tensor) {
  const Tensor distinct = ops::unexpanded(tensor, tensor.dim());
  const Tensor dense = distinct.is_non_overlapping_and_dense() && !distinct.is_neg() ? distinct : distinct.clone();
  const Tensor copy = at::empty_like(dense);
  const auto* from = static_cast<const uint32_t*>(dense.const_data_ptr());
  auto* to = static_cast<uint32_t*>(copy.mutable_data_ptr());
  at::parallel_for(0, dense.numel(), at::internal::GRAIN_SIZE, [=](int64_t begin, int64_t end) {
    std::transform(from + begin, from + end, to + begin, [](uint32_t bits) {
      constexpr uint32_t kDropped = (1U << 13U) - 1;
      return std::isnan(std::bit_cast<float>(bits)) ? bits : (bits + (kDropped / 2) + ((bits >> 13U) & 1U)) & ~kDropped;
    });
  });
  return distinct.is_same(tensor) ? copy : copy.expand(tensor.sizes());
}

ops::Rounding product_in_tf32(size_t first) {
  return first == 0 ? ops::Rounding{.applies = multiplies_in_tf32<0>, .call = round_factors<0>}
                    : ops::Rounding{.applies = multiplies_in_tf32<1>, .call = round_factors<1>};
}

ops::Rounding convolution_in_tf32() { return {.applies = convolves_in_tf32, .call = round_convolution}; }

ops::Rounding atomics_by_index() { return {.applies = adds_by_index, .call = add_by_index}; }

ops::Rounding atomics_of_gradient() {
  return {.applies = [](const Call& call) { return has_many_additions(call, call.arguments()[0]); },
          .call = split_additions};
}

}  // namespace keel::cuda
