// Types that CUDA's kernels take and the CPU's refuse.

#include <ATen/native/Resize.h>

#include "core/torch_version.h"
#include "cuda/registration.h"
#include "cuda/substitutes.h"
#include "execute/cpu_kernel.h"
#include "plan/operator.h"

namespace keel::cuda {
namespace {

using c10::ScalarType;
using ops::Values;

template <ScalarType... types>
bool has_type(Values arguments) {
  bool found = false;
  ops::for_each_tensor(arguments, [&](const Tensor& tensor) { found |= ((tensor.scalar_type() == types) || ...); });
  return found;
}

// One of the CPU's, which holds every value of the given one.
ScalarType wider(ScalarType type) { return at::toOpMathType(type); }

// The type that a wide result would have had, had its operands not been widened.
ScalarType narrower(ScalarType result, Values arguments) {
  std::optional<ScalarType> narrow;
  bool has_wide_operand = false;
  ops::for_each_tensor(arguments, [&](const Tensor& tensor) {
    if (const ScalarType type = tensor.scalar_type(); wider(type) != type) {
      narrow = c10::toRealValueType(type);
    } else {
      has_wide_operand |= (tensor.is_floating_point() || tensor.is_complex()) && tensor.dim() > 0;
    }
  });
  if (!narrow || has_wide_operand || c10::toRealValueType(result) != c10::kFloat) {
    return result;
  }
  return c10::isComplexType(result) ? c10::toComplexType(*narrow) : *narrow;
}

// Calls the CPU's kernel on converted tensors, and gives what it wrote back to the originals.
void call_converted(const c10::OperatorHandle& handle, torch::jit::Stack& stack,
                    c10::function_ref<ScalarType(ScalarType)> to_cpu,
                    c10::function_ref<ScalarType(ScalarType, Values)> from_cpu) {
  const c10::FunctionSchema& schema = handle.schema();
  const torch::jit::Stack arguments = torch::jit::pop(stack, schema.arguments().size());
  torch::jit::Stack converted =
      ops::map_all_tensors(arguments, [&](const Tensor& tensor) { return tensor.to(to_cpu(tensor.scalar_type())); });
  if (const auto dtype = schema.argumentIndexWithName("dtype"); dtype && !converted[*dtype].isNone()) {
    converted[*dtype] = to_cpu(converted[*dtype].toScalarType());
  }
  torch::jit::Stack results = converted;
  (ops::CpuKernel(handle))(results);
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (arguments[index].isTensor() && schema.is_mutable({c10::SchemaArgType::input, index})) {
      const Tensor& written = converted[index].toTensor();
      at::native::resize_output(arguments[index].toTensor(), written.sizes());
      arguments[index].toTensor().copy_(written);
    }
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const int parameter = ops::returned_parameter(schema, schema.returns()[index]);
    stack.push_back(parameter >= 0 ? arguments[parameter] : ops::map_tensors(results[index], [&](const Tensor& result) {
      return result.to(from_cpu(result.scalar_type(), arguments));
    }));
  }
}

void widen(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  call_converted(handle, *stack, wider, narrower);
}

void count_as_doubles(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  call_converted(
      handle, *stack, [](ScalarType) { return c10::kDouble; },
      [](ScalarType, Values arguments) { return arguments[0].toTensor().scalar_type(); });
}

void count_as_longs(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  call_converted(handle, *stack, [](ScalarType) { return c10::kLong; }, [](ScalarType type, Values) { return type; });
}

void sum_complex_numbers(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor numbers = (*stack)[0].toTensor();
  (*stack)[0] = numbers.masked_fill(numbers.isnan(), 0);
  const bool has_out = handle.schema().arguments().back().is_out();
  const auto sum = c10::Dispatcher::singleton().findSchemaOrThrow("aten::sum", has_out ? "IntList_out" : "dim_IntList");
  ops::CpuKernel(sum, *stack)(*stack);
}

// Most CPUs have no fast kernel for these. With few rows, converting the other operand would cost more than it saves.
bool is_large_half_product(Values arguments) {
  const Tensor& left = arguments[arguments.size() < 4 ? 0 : 1].toTensor();
  return left.dim() >= 2 && left.size(-2) >= 8 && has_type<c10::kHalf>(arguments) &&
         !has_type<c10::kFloat, c10::kBFloat16, c10::kDouble>(arguments);
}

bool takes_integers(Values arguments) {
  return ops::is_defined_tensor(arguments[0]) && c10::isIntegralType(arguments[0].toTensor().scalar_type(), false);
}

// A GPU raises nothing, and its result there means nothing.
void divide_without_zeros(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor divisor = (*stack)[1].toTensor();
  if (c10::isIntegralType(divisor.scalar_type(), false) && !divisor.all().item<bool>()) {
    (*stack)[1] = divisor.masked_fill(divisor == 0, 1);
  }
  (ops::CpuKernel(handle))(*stack);
}

bool divides_integers(Values arguments) { return takes_integers(arguments) && arguments[1].isTensor(); }

// Its third argument asks for float32 results from float16.
bool is_half_to_float(Values arguments) { return arguments[2].toBool(); }

void softmax_of_half(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[0] = (*stack)[0].toTensor().to(c10::kFloat);
  (*stack)[2] = false;
  (ops::CpuKernel(handle))(*stack);
}

bool is_float_to_half(Values arguments) {
  return arguments[0].toTensor().scalar_type() == c10::kFloat && arguments[3].toScalarType() == c10::kHalf;
}

void softmax_gradient_for_half(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[3] = c10::kFloat;
  call_converted(handle, *stack, wider, [](ScalarType, Values) { return c10::kHalf; });
}

// CUDA's batch norm takes its running statistics in any floating type.
template <size_t weight>
bool has_other_statistics(Values arguments) {
  const auto type_of = [&](size_t index) { return arguments[index].toTensor().scalar_type(); };
  return ops::is_defined_tensor(arguments[weight]) && ops::is_defined_tensor(arguments[3]) &&
         ops::is_defined_tensor(arguments[4]) && type_of(3) != type_of(weight);
}

void convert_statistics(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const std::array kept{(*stack)[3].toTensor(), (*stack)[4].toTensor()};
  const ScalarType type = (*stack)[1].toTensor().scalar_type();
  const std::array converted{kept[0].to(type), kept[1].to(type)};
  std::ranges::copy(converted, stack->begin() + 3);
  const bool trains = (*stack)[5].toBool();
  (ops::CpuKernel(handle))(*stack);
  for (size_t index = 0; trains && index < kept.size(); ++index) {
    kept.at(index).copy_(converted.at(index));
  }
}

void batch_norm_gradients(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  for (const size_t index : {3, 4}) {
    (*stack)[index] = (*stack)[index].toTensor().to((*stack)[2].toTensor().scalar_type());
  }
  (ops::CpuKernel(handle))(*stack);
}

// Its results are complex64.
void transform_bfloat16(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[0] = (*stack)[0].toTensor().to(c10::kFloat);
  (ops::CpuKernel(handle))(*stack);
}

}  // namespace

// The lists are what OpInfo's CUDA types need beyond its CPU types.
void add_type_substitutes() {
  substitute_if<widen>(
      "avg_pool3d avg_pool3d_backward _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa "
      "_upsample_bicubic2d_aa_backward multi_margin_loss multi_margin_loss_backward multilabel_margin_loss_forward "
      "multilabel_margin_loss_backward",
      has_type<c10::kHalf, c10::kBFloat16>);
  substitute_if<widen>("_fft_r2c _fft_c2r rrelu_with_noise rrelu_with_noise_", has_type<c10::kHalf, c10::kComplexHalf>);
  substitute_if<widen>(
      "_fft_c2c acos acos_ acosh acosh_ angle asin asin_ asinh asinh_ atan atan_ atanh atanh_ cos cos_ cosh cosh_ "
      "cumprod cumprod_ cumsum cumsum_ div div_ "
      "exp exp_ flip lerp lerp_ log log_ logaddexp pow pow_ prod rsqrt rsqrt_ sigmoid sigmoid_ sigmoid_backward sin "
      "sin_ "
      "sinh "
      "sinh_ sqrt sqrt_ sum tan tan_ tanh tanh_ tanh_backward trace",
      has_type<c10::kComplexHalf>);
  if (!release::kHasHalfTrace) {
    substitute_if<widen>("trace", has_type<c10::kHalf, c10::kBFloat16>);
  }
  if (release::kHasBfloat16Transforms) {
    substitute_if<transform_bfloat16>("_fft_r2c", has_type<c10::kBFloat16>);
  }
  substitute_if<convert_statistics>("native_batch_norm _native_batch_norm_legit.default", has_other_statistics<1>);
  substitute_if<batch_norm_gradients>("native_batch_norm_backward", has_other_statistics<2>);
  substitute_if<count_as_doubles>("abs.out", has_type<c10::kBool>);
  substitute_if<count_as_longs>("trace", has_type<c10::kBool>);
  substitute_if<sum_complex_numbers>("nansum", has_type<c10::kComplexHalf, c10::kComplexFloat, c10::kComplexDouble>);
  substitute_if<widen>("mm.default mm.out addmm.default addmm.out bmm.default bmm.out baddbmm.default baddbmm.out",
                       is_large_half_product);
  substitute_if<count_as_doubles>("histc", takes_integers);
  substitute_if<divide_without_zeros>("fmod fmod_ remainder remainder_ floor_divide floor_divide_", divides_integers);
  substitute_if<divide_without_zeros>("div.Tensor_mode div_.Tensor_mode div.out_mode", [](Values arguments) {
    return divides_integers(arguments) && arguments[2].isString();
  });
  substitute_if<softmax_of_half>("_softmax _log_softmax", is_half_to_float);
  substitute_if<softmax_gradient_for_half>("_softmax_backward_data _log_softmax_backward_data", is_float_to_half);
}

}  // namespace keel::cuda
