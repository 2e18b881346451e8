// Sizes, layouts and options that CUDA's kernels and libraries refuse.

#include <ATen/TensorIterator.h>

#include "core/breach.h"
#include "plan/layout.h"
#include "rules/rules.h"
#include "runtime/text.h"

namespace keel::rules {
namespace {

constexpr int64_t kMostDimensions = 25;

// ../cuda/detail/OffsetCalculator.cuh. What counts is the dimensions that cannot be merged.
void check_iterated_dimensions(const Call& call) {
  const auto is_within = [](const Call::Operand& operand) { return operand.tensor->dim() <= kMostDimensions; };
  if (!call.op().pointwise || call.op().has_out || std::ranges::all_of(call.operands(), is_within)) {
    return;
  }
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false);
  for (const Call::Operand& operand : call.operands()) {
    config.add_owned_const_input(ops::Layout(*operand.tensor).cpu_view(nullptr));
  }
  TORCH_CHECK(config.build().ndim() <= kMostDimensions, "tensor has too many (>25) dims");
}

// cuda/FillKernel.cu. The CPU checks this too, except for a single element.
void check_filling(const Call& call) {
  const c10::ScalarType type = first_of(call).scalar_type();
  if (call["value"].isScalar() && first_of(call).numel() == 1 && (type == c10::kHalf || type == c10::kBFloat16)) {
    const double size = std::abs(call["value"].toScalar().toComplexDouble().real());
    const double most = type == c10::kHalf ? 65504 : static_cast<double>(std::numeric_limits<c10::BFloat16>::max());
    TORCH_CHECK(!std::isfinite(size) || size <= most, "value cannot be converted to type c10::", type,
                " without overflow");
  }
}

void limit_dimensions(std::string_view names, const char* message) {
  ops::add_rule(names, [message](const Call& call, Verdict& /*verdict*/) {
    TORCH_CHECK(first_of(call).dim() <= kMostDimensions || first_of(call).numel() <= 1, message);
  });
}

// cuda/FractionalMaxPool2d.cu, cuda/FractionalMaxPool3d.cu: a block for each batch and plane.
void check_planes(const Call& call) {
  const c10::IntArrayRef sizes = first_of(call).sizes();
  const size_t pooled = call["kernel_size"].toListRef().size();
  if (sizes.size() > pooled && std::ranges::max(sizes.slice(0, sizes.size() - pooled)) > kMostBlocks) {
    std::rethrow_exception(
        cuda_error(CudaError::kConfiguration,
                   c10::str("keel: ", call.op().name, " takes at most 65535 batches and channels, but got ", sizes)));
  }
}

// cuda/UpSampleBilinear2d.cu keeps a block's weights in shared memory.
void check_antialiasing(const Call& call) {
  constexpr int64_t kSharedBytes = 48 << 10;
  constexpr int64_t kWarp = 32;
  const at::Tensor& input = first_of(call);
  const std::vector<int64_t> output = call["output_size"].toIntVector();
  if (input.dim() != 4 || input.numel() == 0 || output.size() != 2 || std::ranges::min(output) <= 0) {
    return;
  }
  const double radius = call.op().stem() == "_upsample_bicubic2d_aa" ? 2 : 1;
  const auto weights = [&](int64_t dim) {
    const double scale = static_cast<double>(input.size(2 + dim)) / static_cast<double>(output[dim]);
    return 1 + (2 * static_cast<int64_t>(std::ceil(radius * std::max(scale, 1.0))));
  };
  const int64_t bytes = ((weights(1) * kWarp) + (weights(0) * (kWarp + 1))) * input.element_size();
  TORCH_CHECK(bytes <= kSharedBytes,
              "Provided interpolation parameters can not be handled with current algorithm implementation. Please "
              "reduce the scale factor. Too much shared memory required: ",
              bytes, " vs ", kSharedBytes);
}

// cuda/Blas.cpp
void check_integer_product(const Call& call) {
  const at::Tensor& left = first_of(call);
  const at::Tensor right = tensor_of(call, "mat2");
  if (left.dim() != 2 || right.dim() != 2) {
    return;
  }
  TORCH_CHECK(left.size(0) > 16, "self.size(0) needs to be greater than 16, but got ", left.size(0));
  for (const auto& [name, size] : {std::pair("self", left.size(1)), std::pair("mat2", right.size(1))}) {
    TORCH_CHECK(size > 0 && size % 8 == 0, name, ".size(1) needs to be greater than 0 and a multiple of 8, but got ",
                size);
  }
  TORCH_CHECK(left.scalar_type() == c10::kChar, "expected scalar type Char but found ", left.scalar_type());
}

// cuda/ScaledBlas.cpp
void check_scaled_product(const Call& call) {
  TORCH_CHECK(
      profile().capability() >= 89,
      "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9, or ROCm MI300+");
  const at::Tensor& left = first_of(call);
  const at::Tensor right = tensor_of(call, "mat2");
  if (left.dim() != 2 || right.dim() != 2 || left.numel() == 0 || right.numel() == 0) {
    return;
  }
  TORCH_CHECK(left.size(1) % 16 == 0, "Expected trailing dimension of mat1 to be divisible by 16 but got mat1 shape: (",
              left.size(0), "x", left.size(1), ").");
  TORCH_CHECK(right.size(0) % 16 == 0 && right.size(1) % 16 == 0, "mat2 shape (", right.size(0), "x", right.size(1),
              ") must be divisible by 16");
  TORCH_CHECK_VALUE(left.scalar_type() != c10::kFloat8_e5m2 || right.scalar_type() != c10::kFloat8_e5m2,
                    "Multiplication of two Float8_e5m2 matrices is not supported");
  TORCH_CHECK(!tensor_of(call, "bias").defined() || call["out_dtype"].isNone() ||
                  call["out_dtype"].toScalarType() != c10::kFloat,
              "Bias is not supported when out_dtype is set to Float32");
  TORCH_CHECK(left.stride(0) != 1 && right.stride(1) != 1,
              "Only multiplication of row-major and column-major matrices is supported by cuBLASLt");
}

// cuda/GroupedBlas.cpp
void check_scaled_groups(const Call& /*call*/) {
  const int major = profile().capability() / 10;
  TORCH_CHECK_VALUE(major == 9 || major == 10,
                    "torch._scaled_grouped_mm is only supported on CUDA devices with compute capability = [9.0, 10.0], "
                    "or ROCm MI300+");
}

// BatchLinearAlgebra.cpp
void check_least_squares(const Call& call) {
  TORCH_CHECK(call["driver"].isNone() || lowercase(call["driver"].toStringView()) == "gels",
              "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA");
}

// cuda/linalg/BatchLinearAlgebraLib.cpp
void check_singular_values(const Call& call) {
  const std::string_view driver = call["driver"].isString() ? call["driver"].toStringView() : "gesvd";
  TORCH_CHECK(driver == "gesvd" || driver == "gesvdj" || driver == "gesvda", "torch.linalg.svd: unknown svd driver ",
              driver, " in svd_cusolver computation.");
}

// cuda/linalg/BatchLinearAlgebra.cpp
void check_hermitian_solve(const Call& call) {
  TORCH_CHECK(!first_of(call).is_complex() || !call["hermitian"].toBool(),
              "torch.linalg.ldl_solve: complex tensors with hermitian=True flag are not supported on CUDA.");
}

}  // namespace

void add_limits() {
  add_check("", check_iterated_dimensions);
  limit_dimensions("index_select", "Tensor too large or too many (> 25) dimensions");  // cuda/Indexing.cu
  limit_dimensions("index_add", "tensor has too many (>25) dims");
  limit_dimensions("topk", "input tensor has too many dimensions");  // cuda/TensorTopK.cu
  limit_dimensions("sort", "value tensor has too many dimensions");  // cuda/Sort.cu
  limit_dimensions("kthvalue median.dim_values nanmedian.dim_values",
                   "cannot operate on more than 25 dimensions");                                    // cuda/Sorting.cpp
  limit_dimensions("nonzero", "nonzero is not supported for tensor with more than 25 dimensions");  // cuda/Nonzero.cu
  add_check("fractional_max_pool2d fractional_max_pool3d", check_planes);
  add_check("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", check_antialiasing);
  add_check("fill", check_filling);
  add_check("_int_mm", check_integer_product);
  add_check("_scaled_mm _scaled_mm_v2", check_scaled_product);
  add_check("_scaled_grouped_mm", check_scaled_groups);
  add_check("linalg_lstsq", check_least_squares);
  add_check("_linalg_svd", check_singular_values);
  add_check("linalg_ldl_solve", check_hermitian_solve);
}

}  // namespace keel::rules
