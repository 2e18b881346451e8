// Reductions and histograms.

#include "core/torch_version.h"
#include "execute/cpu_kernel.h"
#include "infer/bounds.h"
#include "ops/family.h"

namespace keel::ops::reductions {
namespace {

// cuda/SummaryOps.cu
void check_histogram(const Call& call) {
  TORCH_CHECK(first_of(call).scalar_type() != c10::kHalf, "HalfTensor is not supported");
}

bool has_no_range(const Call& call) { return call["min"].toScalar().toDouble() == call["max"].toScalar().toDouble(); }

bool is_decided_on_host(const Call& call) {
  const at::Tensor other = tensor_of(call, "other");
  return first_of(call).sizes() != other.sizes() || first_of(call).is_same(other);
}

c10::DimVector dims_of(const Planner& planner) {
  const c10::IValue& dim = planner.call()["dim"];
  if (dim.isInt()) {
    return {dim.toInt()};
  }
  return dim.isNone() ? c10::DimVector() : dim.toDimVector();
}

// Only half precision is widened as it is read. Any other input is converted whole.
Tensor readable_as(Planner& planner, c10::ScalarType type) {
  const Tensor input = planner["self"];
  return at::isReducedFloatingType(input.scalar_type()) && type == c10::kFloat ? input : planner.to(input, type);
}

void add_up(Planner& planner) {
  planner.results();
  const c10::ScalarType type = planner.output().dtype;
  reduce(planner, readable_as(planner, type), dims_of(planner), summing_to(type));
}

void take_norm(Planner& planner) {
  planner.results();
  const c10::ScalarType type = planner.output().dtype;
  reduce(planner, planner["self"].is_complex() ? planner["self"] : readable_as(planner, type), dims_of(planner),
         summing_to(type));
}

// TensorAdvancedIndexing.cpp sums a mask.
void count_nonzero(Planner& planner) {
  const Tensor mask =
      planner["self"].scalar_type() == c10::kBool ? planner["self"] : planner.empty_like(planner["self"], c10::kBool);
  planner.results();
  sum(planner, planner.to(mask, c10::kLong), dims_of(planner));
}

// The accumulator holds `numbers` values of the result's type.
template <int64_t numbers>
void compare(Planner& planner) {
  planner.results();
  const c10::ScalarType type = planner.output().dtype;
  reduce(planner, planner["self"], dims_of(planner),
         {.result = type, .accumulator = numbers * size_of(type), .accumulates_in_result = numbers == 1});
}

void test_truth(Planner& planner) {
  planner.results();
  const c10::ScalarType type = planner.output().dtype;
  const c10::ScalarType held = release::kAccumulatesTruthsAsResult ? type : planner["self"].scalar_type();
  reduce(planner, planner["self"], dims_of(planner),
         {.result = type, .accumulator = size_of(held), .accumulates_in_result = true});
}

void compare_all(Planner& planner) {
  planner.results();
  const c10::ScalarType type = planner.output().dtype;
  reduce(planner, planner.contiguous(planner["self"]), {},
         {.result = type, .accumulator = size_of(type), .accumulates_in_result = true});
}

// The accumulator holds a value and its index.
void locate(Planner& planner) {
  planner.results();
  const c10::DimVector dims = dims_of(planner);
  reduce(planner, dims.empty() ? planner.contiguous(planner["self"]) : planner["self"], dims,
         {.result = planner.output().dtype, .accumulator = 16, .accumulates_in_result = false});
}

void measure_spread(Planner& planner) {
  planner.results();
  reduce(planner, planner["self"], dims_of(planner), finding_variance(planner.output().dtype));
}

void sum_complex_numbers(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor numbers = (*stack)[0].toTensor();
  (*stack)[0] = numbers.masked_fill(numbers.isnan(), 0);
  const bool has_out = handle.schema().arguments().back().is_out();
  const auto sum = c10::Dispatcher::singleton().findSchemaOrThrow("aten::sum", has_out ? "IntList_out" : "dim_IntList");
  CpuKernel(sum, *stack)(*stack);
}

// There is no bound, so each number is taken to be zero.
std::optional<torch::jit::Stack> fewest_bins(const BoundedCall& call) {
  const c10::IValue weights = call["weights"];
  const bool has_floats = is_defined_tensor(weights) && weights.toTensor().scalar_type() == c10::kFloat;
  const c10::ScalarType wide = is_defined_tensor(weights) ? c10::kDouble : c10::kLong;
  const int64_t bins = call["minlength"].toInt();
  return torch::jit::Stack{without_values({bins > 0 ? bins : call.doubted(1)}, has_floats ? c10::kFloat : wide)};
}

std::optional<torch::jit::Stack> equal_if_alike(const BoundedCall& call) {
  BoundedCall::note_guess();
  return torch::jit::Stack{call.first.sizes() == call.arguments[1].toTensor().sizes()};
}

// A warp shares a row if the input's innermost dimension is reduced, and otherwise each thread has a result of its own.
void reduction_cost(CostPlanner& planner) {
  const Tensor& input = first_of(planner.call());
  const c10::IValue& dim = planner.call()["dim"];
  const c10::DimVector dims =
      dim.isInt() ? c10::DimVector{dim.toInt()} : (dim.isNone() ? c10::DimVector() : dim.toDimVector());
  const auto is_innermost = [&](int64_t each) {
    return input.dim() == 0 || (input.stride(each) <= 1 && input.size(each) > 1);
  };
  const bool is_by_rows = dims.empty() || std::ranges::any_of(dims, is_innermost);
  Pass pass = planner.pass(is_by_rows ? Pass::kRowReduction : Pass::kColumnReduction);
  pass.rows = elements_in(planner.output());
  planner.add(pass);
}

void variance_cost(CostPlanner& planner) {
  reduction_cost(planner);
  std::get<Pass>(planner.cost.back()).kind = Pass::kVariance;
}

}  // namespace

void define() {
  Define("_segment_reduce_backward segment_reduce").traits(kChecksValues);
  Define("all").cost(reduction_cost).traits(kTrueIfUnknown).on(kCuda).temporaries(test_truth);
  Define("_is_all_true").cost(reduction_cost).traits(kTrueIfUnknown);
  Define("_assert_async").traits(kAsserts);
  Define("bincount")
      .cost(one_pass<Pass::kScatter>)
      .bound(fewest_bins, "default")
      .on(kCuda)
      .rounds(atomics_by_index())
      .nondeterministic("_bincount_cuda", [](const Call& call) { return tensor_of(call, "weights").defined(); });
  // The wait is in cuda/Equal.cpp.
  Define("equal")
      .bound(equal_if_alike)
      .on(kCuda)
      .waits(CheckResult::kUnseen, is_decided_on_host)
      .temporaries(
          [](Planner& planner) { planner.take(is_decided_on_host(planner.call()) ? 0 : planner["self"].numel()); });
  // The alert and the wait are in cuda/SummaryOps.cu.
  Define("histc")
      .cost(one_pass<Pass::kScatter>)
      .on(kCuda)
      .check(check_histogram)
      .nondeterministic("_histc_cuda with floating point input",
                        [](const Call& call) { return first_of(call).is_floating_point(); })
      .waits(CheckResult::kBefore, has_no_range)
      .on_chips()
      .substitute<count_as_doubles>(takes_integers);
  // The CPU rounds each partial product of 16-bit numbers, and may overflow on the way.
  Define("prod")
      .cost(reduction_cost)
      .on(kCuda)
      .temporaries(add_up)
      .substitute<in_wider_type>(has_type<c10::kComplexHalf, c10::kHalf, c10::kBFloat16>);
  Define("sum")
      .cost(reduction_cost)
      .on(kCuda)
      .temporaries(add_up)
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>);
  Define("nansum")
      .cost(reduction_cost)
      .on(kCuda)
      .temporaries(add_up)
      .substitute<sum_complex_numbers>(has_type<c10::kComplexHalf, c10::kComplexFloat, c10::kComplexDouble>);
  Define("mean").cost(reduction_cost).on(kCuda).temporaries(add_up);
  Define("linalg_vector_norm norm").cost(reduction_cost).on(kCuda).temporaries(take_norm);
  Define("count_nonzero").cost(reduction_cost).on(kCuda).temporaries(count_nonzero);
  Define("amax amin").cost(reduction_cost).on(kCuda).temporaries(compare<1>);
  Define("any").cost(reduction_cost).on(kCuda).temporaries(test_truth);
  Define("aminmax").cost(reduction_cost).on(kCuda).temporaries(compare<2>);
  Define("max")
      .cost(reduction_cost)
      .traits(kChooses)
      .on(kCuda)
      .temporaries(compare_all, "default unary_out")
      .temporaries(locate, "dim dim_max");
  Define("min")
      .cost(reduction_cost)
      .traits(kChooses)
      .on(kCuda)
      .temporaries(compare_all, "default unary_out")
      .temporaries(locate, "dim dim_min");
  Define("argmax argmin").cost(reduction_cost).traits(kChooses).on(kCuda).temporaries(locate);
  Define("std std_mean var var_mean").cost(variance_cost).on(kCuda).temporaries(measure_spread);
}

}  // namespace keel::ops::reductions
