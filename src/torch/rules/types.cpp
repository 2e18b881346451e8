// Types that CUDA's kernels refuse.

#include <ATen/native/TypeProperties.h>

#include <ranges>

#include "core/torch_version.h"
#include "rules/rules.h"
#include "runtime/text.h"

namespace keel::rules {
namespace {

using c10::ScalarType;

struct RefusedTypes {
  std::string_view op;
  const char* kernel;
  std::string_view types;
  int accepted_from = INT_MAX;  // A capability.
};

// By operator.
constexpr auto kRefusedTypes = std::to_array<RefusedTypes>({
#include "tables/types.inc"
});

bool is_inexact(ScalarType type) { return c10::isFloatingType(type) || c10::isComplexType(type); }

// The one that the kernel is chosen by, where that is certain. fidelity/probes/refused_types.py must agree.
std::optional<ScalarType> deciding_type(const Call& call) {
  const auto is_empty = [](const Call::Operand& operand) { return operand.tensor->numel() == 0; };
  auto inputs = call.operands() | std::views::filter([&](const Call::Operand& each) {
                  return !call.op().parameters[each.parameter].is_out;
                });
  if (inputs.empty() || !call["dtype"].isNone() || std::ranges::any_of(inputs, is_empty)) {
    return std::nullopt;
  }
  const ScalarType first = inputs.front().tensor->scalar_type();
  if (!call.op().handle.hasTag(at::Tag::pointwise)) {
    const auto differs = [&](const Call::Operand& each) {
      return each.tensor->scalar_type() != first && is_inexact(each.tensor->scalar_type());
    };
    return std::ranges::any_of(call.operands(), differs) ? std::nullopt : std::optional(first);
  }
  at::native::ResultTypeState state;
  for (const Call::Operand& operand : inputs) {
    state = at::native::update_result_type_state(*operand.tensor, state);
  }
  for (size_t index = 0; index < call.arguments().size(); ++index) {
    if (call.op().handle.schema().arguments()[index].type()->kind() == c10::TypeKind::NumberType) {
      state = at::native::update_result_type_state(call.arguments()[index].toScalar(), state);
    }
  }
  return at::native::result_type(state);
}

void check_dispatched_type(const Call& call) {
  const auto rows = std::ranges::equal_range(kRefusedTypes, call.op().stem(), {}, &RefusedTypes::op);
  const std::optional<ScalarType> type = rows.empty() ? std::nullopt : deciding_type(call);
  if (!type) {
    return;
  }
  for (const RefusedTypes& row : rows) {
    TORCH_CHECK_NOT_IMPLEMENTED(profile().capability() >= row.accepted_from ||
                                    std::ranges::count(split(row.types, ' '), c10::toString(*type)) == 0,
                                '"', row.kernel, "\" not implemented for '", *type, "'");
  }
}

// For kernels that read every floating operand in the first one's type.
void check_one_type(const Call& call) {
  const ScalarType expected = first_of(call).scalar_type();
  for (const Call::Operand& operand : call.operands()) {
    const ScalarType found = operand.tensor->scalar_type();
    TORCH_CHECK(found == expected || !is_inexact(found) || first_of(call).numel() == 0, "expected scalar type ",
                expected, " but found ", found);
  }
}

// Convolution.cpp
void check_convolution(const Call& call) {
  const auto name_of = [](const at::Tensor& tensor) {
    return c10::str("torch.", tensor.is_cpu() ? "" : "cuda.", tensor.scalar_type(), "Tensor");
  };
  const at::Tensor& input = first_of(call);
  const at::Tensor bias = tensor_of(call, "bias");
  TORCH_CHECK(!bias.defined() || bias.dtype() == input.dtype(), "Input type (", input.dtype(), ") and bias type (",
              bias.dtype(), ") should be the same");
  for (const char* parameter : {"weight", "bias"}) {
    const at::Tensor other = tensor_of(call, parameter);
    TORCH_CHECK(!other.defined() || name_of(other) == name_of(input), "Input type (", name_of(input), ") and ",
                parameter, " type (", name_of(other), ") should be the same");
  }
  const ScalarType type = input.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(input.numel() == 0 || (is_inexact(type) && !c10::isFloat8Type(type)),
                              "getCudnnDataTypeFromScalarType() not supported for ", type,
                              ". Without cuDNN: \"slow_conv2d_cuda\" not implemented for '", type, "'");
}

// cuda/Blas.cpp
void check_product(const Call& call) {
  const at::Tensor& left = first_of(call);
  const at::Tensor right = tensor_of(call, "mat2");
  TORCH_CHECK(left.dtype() == right.dtype(), "expected mat1 and mat2 to have the same dtype, but got: ", left.dtype(),
              " != ", right.dtype());
}

// These two depend on the reduction. cuda/ScatterGatherKernel.cu, cuda/EmbeddingBag.cu
void check_scattered_type(const Call& call) {
  TORCH_CHECK_NOT_IMPLEMENTED(first_of(call).scalar_type() != c10::kBool || call["reduce"].toStringView() == "sum" ||
                                  tensor_of(call, "index").numel() == 0,
                              "\"cuda_scatter_gather_base_kernel_func\" not implemented for 'Bool'");
}

void check_bag_gradient(const Call& call) {
  TORCH_CHECK_NOT_IMPLEMENTED(first_of(call).scalar_type() != c10::kBFloat16 || call["mode"].toInt() != kMaxBag,
                              "\"embedding_bag_backward_cuda_max\" not implemented for 'BFloat16'");
}

// cuda/CuFFTPlanCache.h
void check_half_transform(const Call& call) {
  const at::Tensor& input = first_of(call);
  if (c10::toRealValueType(input.scalar_type()) != c10::kHalf || input.numel() == 0) {
    return;
  }
  c10::DimVector signal;
  for (const int64_t dim : call["dim"].toIntVector()) {
    signal.push_back(input.size(dim));
  }
  if (call["last_dim_size"].isInt()) {
    signal.back() = call["last_dim_size"].toInt();
  }
  TORCH_CHECK(
      std::ranges::all_of(signal, [](int64_t size) { return std::has_single_bit(static_cast<uint64_t>(size)); }),
      "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, but got a signal "
      "size of",
      c10::IntArrayRef(signal));
}

// cuda/SummaryOps.cu
void check_histogram(const Call& call) {
  TORCH_CHECK(first_of(call).scalar_type() != c10::kHalf, "HalfTensor is not supported");
}

// cuda/UnaryComplexKernels.cu, in the releases before the table's.
void check_angle(const Call& call) {
  const ScalarType type = first_of(call).scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(release::kHasHalfAngle || (type != c10::kHalf && type != c10::kBFloat16),
                              "\"angle_cuda\" not implemented for '", type, "'");
}

// ../cuda/CUDABlas.cpp
void check_wide_product(const Call& call) {
  TORCH_CHECK(profile().capability() >= 80 || call.operands()[1].tensor->scalar_type() != c10::kBFloat16 ||
                  call["out_dtype"].toScalarType() != c10::kFloat,
              "gemm input type at::BFloat16 and output type float is only supported for CUDA devices with compute "
              "capability 8.0 or higher");
}

}  // namespace

void add_type_rules() {
  add_check("", check_dispatched_type);
  // cuda/layer_norm_kernel.cu, cuda/group_norm_kernel.cu, cuda/MultiMarginLoss.cu
  add_check("native_layer_norm native_group_norm multi_margin_loss", check_one_type);
  add_check("convolution _convolution", check_convolution);
  add_check("_fft_r2c _fft_c2r _fft_c2c", check_half_transform);
  add_check("mm.default mm.out", check_product);
  add_check("scatter_reduce", check_scattered_type);
  add_check("_embedding_bag_dense_backward", check_bag_gradient);
  add_check("angle", check_angle);
  add_check("histc", check_histogram);
  add_check("mm.dtype mm.dtype_out bmm.dtype bmm.dtype_out addmm.dtype addmm.dtype_out baddbmm.dtype baddbmm.dtype_out",
            check_wide_product);
}

}  // namespace keel::rules
