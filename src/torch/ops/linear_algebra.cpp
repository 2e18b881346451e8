// Factorisations and solvers.

#include <ATen/ExpandUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>

#include "core/torch_version.h"
#include "execute/cpu_kernel.h"
#include "infer/bounds.h"
#include "ops/family.h"
#include "ops/linear_algebra_memory.h"
#include "runtime/text.h"

namespace keel::ops::linear_algebra {
namespace {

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

// The CPU has one algorithm, so the choice of a driver is dropped.
void svd_by_any_driver(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[3] = c10::IValue();
  (CpuKernel(handle))(*stack);
}

// CUDA has only the driver gels, which returns no rank.
void least_squares_by_qr(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[3] = "gels";
  (CpuKernel(handle))(*stack);
}

// With that driver no shape depends on values. The solution is the top of a matrix that is stored by columns.
std::optional<torch::jit::Stack> shapes_of_least_squares(const BoundedCall& call) {
  const Tensor& matrices = call.first;
  const Tensor& given = call.arguments[1].toTensor();
  if (matrices.dim() < 2 || given.dim() < matrices.dim() - 1 || given.dim() > matrices.dim()) {
    return std::nullopt;
  }
  const bool has_vectors = given.dim() < matrices.dim();
  const Tensor sides = has_vectors ? given.unsqueeze(-1) : given;
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  if (sides.size(-2) != rows || sides.scalar_type() != matrices.scalar_type()) {
    return std::nullopt;
  }
  const auto batch_of = [](const Tensor& tensor) { return tensor.sizes().slice(0, tensor.dim() - 2); };
  c10::DimVector shape = at::infer_size_dimvector(batch_of(matrices), batch_of(sides));
  shape.push_back(sides.size(-1));
  const ScalarType real_type = c10::toRealValueType(matrices.scalar_type());
  const Tensor residuals = without_values(rows > columns ? IntArrayRef(shape) : IntArrayRef{0}, real_type);
  shape.push_back(std::max(rows, columns));
  const Tensor solution = without_values(shape, matrices.scalar_type()).narrow(-1, 0, columns).mT();
  return torch::jit::Stack{has_vectors ? solution.squeeze(-1) : solution, residuals, without_values({0}, c10::kLong),
                           without_values({0}, real_type)};
}

// Returns both triangles in one matrix, as LAPACK packs them.
Tensor eliminate(const Tensor& matrices) {
  const Tensor packed = matrices.mT().clone(at::MemoryFormat::Contiguous).mT();
  for (int64_t step = 0; step < std::min(packed.size(-2), packed.size(-1)); ++step) {
    const Tensor row = packed.narrow(-2, step, 1);
    const Tensor below = packed.slice(-2, step + 1);
    const Tensor pivot = row.narrow(-1, step, 1);
    const Tensor factors = below.narrow(-1, step, 1).div_(pivot.masked_fill(pivot == 0, 1));
    below.slice(-1, step + 1).sub_(factors * row.slice(-1, step + 1));
  }
  return packed;
}

std::array<Tensor, 3> factors_of(const Tensor& packed, bool unpacks) {
  const int64_t steps = std::min(packed.size(-2), packed.size(-1));
  if (unpacks) {
    return {at::empty({0}, packed.options()),
            packed.narrow(-1, 0, steps).tril(-1) + at::eye(packed.size(-2), steps, packed.options()),
            packed.narrow(-2, 0, steps).triu()};
  }
  // No row moves, and `info` is the number of the first zero on the diagonal.
  const Tensor is_zero = packed.diagonal(0, -2, -1) == 0;
  const Tensor numbers = at::arange(1, steps + 1, c10::kInt).expand(is_zero.sizes()).contiguous();
  return {packed, numbers, (numbers * (is_zero & (is_zero.cumsum(-1) == 1))).sum(-1, false, c10::kInt)};
}

void lu_without_pivots(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = handle.schema();
  const torch::jit::Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const auto results = factors_of(eliminate(arguments[0].toTensor()), schema.name() == "aten::linalg_lu");
  for (size_t index = 0; index < results.size(); ++index) {
    Tensor result = results[index];
    if (schema.arguments().back().is_out()) {
      result = arguments[arguments.size() - results.size() + index].toTensor();
      at::native::resize_output(result, results[index].sizes());
      result.copy_(results[index]);
    }
    stack->emplace_back(result);
  }
}

bool lacks_pivots(Values arguments) { return !arguments[1].toBool(); }

void count_as_longs(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  call_converted(handle, *stack, [](ScalarType) { return c10::kLong; }, [](ScalarType type, Values) { return type; });
}

bool lacks_half_trace(Values arguments) {
  return !release::kHasHalfTrace && has_type<c10::kHalf, c10::kBFloat16>(arguments);
}

// cuda/DistanceKernel.cu keeps the gradient of each pair of points, and then sums them.
void sum_over_pairs(Planner& planner) {
  const bool has_two_sets = planner["x2"].defined();
  const Tensor points = planner[has_two_sets ? "x1" : "self"];
  const int64_t partners = has_two_sets ? planner["x2"].size(-2) : points.size(0) - 1;
  planner.results();
  const bool is_flat = planner.call()["p"].toDouble() == 0;
  planner.empty({is_flat ? 0 : partners, c10::multiply_integers(planner.output().sizes)}, points.scalar_type());
}

}  // namespace

void define() {
  Define("linalg_ldl_solve")
      .traits((release::kChecksPivots ? 0U : kNeedsOnes))
      .on(kCuda)
      .check(check_hermitian_solve)
      .temporaries(memory::solve_by_ldl);
  Define("cholesky_inverse").traits(kMetaDiffers | kReadsPart).on(kCuda).temporaries(memory::inverse_by_cholesky);
  // The waits after eigenvalues, SVD and the like are in BatchLinearAlgebra.cpp, which reads the kernel's status.
  Define("linalg_eig").traits(kMetaDiffers).on(kCuda).waits(CheckResult::kAfter).temporaries(memory::eigenvalues);
  Define("linalg_householder_product").traits(kMetaDiffers).on(kCuda).temporaries(memory::product_of_reflectors);
  Define("ormqr").traits(kMetaDiffers).on(kCuda).temporaries(memory::product_with_reflectors);
  Define("geqrf").on(kCuda).temporaries(memory::reflectors);
  Define("linalg_qr")
      .on(kCuda)
      .temporaries(memory::qr)
      .on(kNpu)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_cdist_backward")
      .traits(kMetaNeedsPlain)
      .on(kCuda)
      .temporaries(sum_over_pairs)
      .on(kNpu)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_pdist_backward").on(kCuda).temporaries(sum_over_pairs);
  Define("_cdist_forward _pdist_forward").on(kNpu).substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("trace")
      .traits(kReadsPart)
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>)
      .substitute<in_wider_type>(lacks_half_trace)
      .substitute<count_as_longs>(has_type<c10::kBool>);
  Define("linalg_cholesky_ex linalg_ldl_factor_ex cholesky_solve").traits(kReadsPart);
  Define("_cholesky_solve_helper").on(kCuda).temporaries(memory::solve_by_cholesky);
  Define("linalg_solve_triangular").traits(kReadsPart).on(kCuda).temporaries(memory::solve_triangular);
  Define("triangular_solve").traits(kReadsPart).on(kCuda).temporaries([](Planner& planner) {
    planner.results();
    planner.use_workspace(workspaces::kBlas);
  });
  // It reports a failure at once, as on CUDA.
  Define("cholesky", release::kHasOldCholesky).traits(kReadsPart).depends_on_values(for_all_calls);
  Define("_linalg_eigh")
      .traits(kReadsPart)
      .on(kCuda)
      .waits(CheckResult::kAfter)
      .temporaries(memory::hermitian_eigenvalues);
  Define("linalg_lstsq")
      .traits(kRunsWhole)
      .on(kCuda)
      .bound(shapes_of_least_squares, "default")
      .check(check_least_squares)
      .temporaries(memory::least_squares)
      .substitute<least_squares_by_qr>([](Values arguments) { return arguments[3].isNone(); });
  Define("_linalg_svd")
      .on(kCuda)
      .check(check_singular_values)
      .waits(CheckResult::kAfter)
      .temporaries(memory::singular_values)
      .substitute<svd_by_any_driver>([](Values arguments) { return arguments[3].isString(); });
  // The wait is in LinearAlgebra.cpp.
  Define("linalg_matrix_exp")
      .on(kCuda)
      .temporaries(memory::matrix_exponential)
      .waits(CheckResult::kBefore, [](const Call& call) { return first_of(call).size(-1) > 1; });
  Define("linalg_matrix_sqrth linalg_polar", release::kHasPolarAndSqrth).on(kCuda).waits(CheckResult::kAfter);
  Define("_linalg_eigvals linalg_eigvals").on(kCuda).waits(CheckResult::kAfter).temporaries(memory::eigenvalues);
  Define("linalg_lu").on(kCuda).temporaries(memory::unpacked_lu).substitute<lu_without_pivots>(lacks_pivots);
  Define("linalg_lu_factor_ex").on(kCuda).temporaries(memory::packed_lu).substitute<lu_without_pivots>(lacks_pivots);
  Define("_linalg_det _linalg_slogdet").on(kCuda).temporaries(memory::packed_lu);
  Define("linalg_inv_ex").on(kCuda).temporaries(memory::inverse);
  Define("_linalg_solve_ex").on(kCuda).temporaries(memory::solve);
  Define("linalg_lu_solve").on(kCuda).temporaries(memory::solve_by_lu);
}

}  // namespace keel::ops::linear_algebra
