// Sorts, scans, and the operators that are built on them.

#include "infer/bounds.h"
#include "ops/family.h"
#include "ops/ties.h"
#include "targets/cuda/narrow_sums.h"

namespace keel::ops::sorts {
namespace {

// With few test elements it compares each, and otherwise it takes unique ones.
bool has_many_test_elements(const Call& call) {
  constexpr double kScale = 10;
  constexpr double kExponent = 0.145;
  const auto limit = static_cast<int64_t>(kScale * std::pow(static_cast<double>(first_of(call).numel()), kExponent));
  return tensor_of(call, "test_elements").numel() >= limit;
}

bool sorts_test_elements(const Call& call) { return has_many_test_elements(call) && !call["assume_unique"].toBool(); }

bool has_long_slices(const Call& call) {
  constexpr int64_t kLongestFused = 2048;
  return first_of(call).dim() > 0 && first_of(call).size(call["dim"].toInt()) > kLongestFused;
}

void sort_rows(Planner& planner) {
  planner.results();
  sort_into_results(planner, planner["self"], planner.call()["dim"].toInt());
}

void top_k(Planner& planner) {
  planner.results();
  const Call& call = planner.call();
  top_k_into_results(planner, planner["self"], call["dim"].toInt(), call["k"].toInt(), call["sorted"].toBool());
}

// cuda/Sorting.cpp
void select_one(Planner& planner) {
  const Tensor input = planner.contiguous(planner["self"]);
  planner.results();
}

void median_of_all(Planner& planner) {
  const Tensor flat = planner.contiguous(planner["self"]).view(-1);
  const Tensor values = planner.empty_like(flat);
  {
    const Tensor indices = planner.empty_like(flat, c10::kLong);
    sort_into_results(planner, flat, 0);
  }
  planner.results();
}

// cuda/ScanUtils.cuh has kernels of its own for all but a single row.
void accumulate(Planner& planner) {
  planner.results();
  const Tensor converted = planner.to(planner["self"], planner.output().dtype);
  const Tensor input = planner.contiguous(converted);
  if (input.dim() > 0 && input.numel() == input.size(planner.call()["dim"].toInt())) {
    cub::scan(planner, input.numel());
  }
}

// As in cuda/UniqueCub.cu, this returns the sorted values, and for an inverse where each came from.
std::vector<Tensor> sort_all(Planner& planner, const Tensor& input, bool has_inverse) {
  const int64_t count = input.numel();
  std::vector held{planner.empty_like(input)};
  if (!has_inverse) {
    cub::radix_sort(planner, count, input.element_size(), 8 * input.element_size());
    return held;
  }
  {
    const Tensor positions = planner.take(count * kIndex);
    held.push_back(planner.take(count * kIndex));
    cub::radix_sort(planner, count, input.element_size() + kIndex, 8 * input.element_size());
  }
  const std::array marks_and_their_sums{planner.take(count * kIndex), planner.take(count * kIndex)};
  cub::scan(planner, count);
  return held;
}

// The values and the counts keep storage for as many as there could have been.
void unique(Planner& planner) {
  const auto wants = [&](const char* name) { return planner.call()[name].isBool() && planner.call()[name].toBool(); };
  const Tensor input = planner.contiguous(planner["self"]);
  const int64_t count = input.numel();
  const std::vector<Tensor> held = sort_all(planner, input, wants("return_inverse"));
  planner.result(bytes_in(input));
  planner.result();
  planner.result(wants("return_counts") ? count * kIndex : 0);
  cub::scan(planner, count);
}

// cuda/Unique.cu compares slices that lie one after the other.
void unique_slices(Planner& planner) {
  if (planner.call()["dim"].isNone()) {
    return;
  }
  planner.lay_out_contiguously(0);
  const Tensor slices = planner.contiguous(planner["self"].movedim(planner.call()["dim"].toInt(), 0));
  const Tensor order = planner.empty({slices.size(0)}, c10::kLong);
  planner.results();
}

// Returns what `unique` would: the values, and the inverse if it is wanted.
std::array<Tensor, 2> distinct_of(Planner& planner, const Tensor& input, bool has_inverse) {
  const std::vector<Tensor> held = sort_all(planner, input, has_inverse);
  return {planner.empty_like(input), planner.take(has_inverse ? input.numel() * kIndex : 0)};
}

// TensorCompare.cpp compares all pairs at once, or sorts the distinct values of both sides together.
void find_among(Planner& planner) {
  const Tensor elements = planner["elements"];
  const Tensor tests = planner["test_elements"];
  const int64_t both = elements.numel() + tests.numel();
  planner.results();
  if (!has_many_test_elements(planner.call())) {
    const std::array pairs_and_any{planner.take(elements.numel() * tests.numel()), planner.take(elements.numel())};
  } else if (planner.call()["assume_unique"].toBool()) {
    const Tensor joined = planner.empty({both}, elements.scalar_type());
    const std::array sorted{planner.empty_like(joined), planner.empty_like(joined, c10::kLong)};
    sort_into_results(planner, joined, 0);
  } else {
    const std::array distinct{distinct_of(planner, elements, true), distinct_of(planner, tests, false)};
    // It is the same sort if no value repeats, and next to nothing if there are few distinct ones.
    planner.estimate(3 * both * (elements.element_size() + kIndex));
  }
}

std::optional<torch::jit::Stack> all_distinct(const BoundedCall& call) {
  const at::Tensor& self = call.first;
  const bool has_dim = call["dim"].isInt();
  const int64_t most = call.doubted(has_dim ? self.size(call["dim"].toInt()) : self.numel());
  const auto if_asked = [&](const char* name, c10::IntArrayRef sizes) {
    return without_values(call[name].isBool() && call[name].toBool() ? sizes : c10::IntArrayRef{0}, c10::kLong);
  };
  torch::jit::Stack results{without_values(has_dim ? self.sizes() : c10::IntArrayRef(most), self.scalar_type()),
                            if_asked("return_inverse", has_dim ? c10::IntArrayRef(most) : self.sizes()),
                            if_asked("return_counts", most)};
  results.resize(call.handle.schema().returns().size());
  return results;
}

}  // namespace

void define() {
  Define("_cummax_helper _cummin_helper").traits(kOverwrites);
  // The wait is in cuda/TensorModeKernel.cu.
  Define("mode").traits(kRunsWhole).on(kCuda).waits(CheckResult::kBefore, has_long_slices);
  Define("isin")
      .traits(kFalseIfUnknown)
      .on(kCuda)
      .waits(CheckResult::kBefore, sorts_test_elements, "Tensor_Tensor Tensor_Tensor_out")
      .temporaries(find_among, "Tensor_Tensor Tensor_Tensor_out");
  // Older releases do not tag its shapes as depending on values.
  Define("_unique").depends_on_values(for_all_calls).bound(all_distinct, "default").on(kCuda).temporaries(unique);
  Define("_unique2").cost(one_pass<Pass::kSort>).bound(all_distinct, "default").on(kCuda).temporaries(unique);
  // cuda/Unique.cu waits inside Thrust.
  Define("unique_dim unique_dim_consecutive")
      .bound(all_distinct, "default")
      .on(kCuda)
      .waits(CheckResult::kUnseen)
      .temporaries(unique_slices);
  Define("unique_consecutive")
      .bound(all_distinct, "default")
      .on(kCuda)
      .waits(CheckResult::kUnseen, [](const Call& call) { return call["dim"].isInt(); })
      .temporaries(unique_slices);
  // The limits on dimensions are in cuda/TensorTopK.cu, cuda/Sort.cu and cuda/Sorting.cpp.
  Define("topk")
      .cost(one_pass<Pass::kVariance>)
      .traits(kChooses)
      .on(kCuda)
      .substitute<ties::top_k>()
      .check(dimension_limit("input tensor has too many dimensions"))
      .temporaries(top_k);
  Define("sort")
      .cost(one_pass<Pass::kSort>)
      .traits(kChooses)
      .on(kCuda)
      .substitute<ties::sort>(ties::is_unstable, "stable values_stable")
      .check(dimension_limit("value tensor has too many dimensions"))
      .temporaries(sort_rows, "stable values_stable");
  Define("kthvalue")
      .cost(one_pass<Pass::kSort>)
      .on(kCuda)
      .check(dimension_limit("cannot operate on more than 25 dimensions"))
      .temporaries(select_one);
  Define("median nanmedian")
      .cost(one_pass<Pass::kSort>)
      .on(kCuda)
      .check(dimension_limit("cannot operate on more than 25 dimensions"), "dim_values")
      .nondeterministic("median CUDA with indices output", nullptr, "dim_values")
      .temporaries(median_of_all, "default");
  // BucketizationUtils.h waits to check the sorter's values.
  Define("searchsorted")
      .cost(one_pass<Pass::kGather>)
      .on(kCuda)
      .waits(CheckResult::kBefore, [](const Call& call) { return tensor_of(call, "sorter").defined(); })
      .temporaries(contiguous_copies_of("self sorted_sequence"));
  Define("bucketize").on(kCuda).temporaries(contiguous_copies_of("self boundaries"));
  const auto define_scan = [](std::string_view names) {
    Define scan(names);
    return scan.cost(one_pass<Pass::kVariance>)
        .on(kCuda)
        .temporaries(accumulate)
        .substitute<in_wider_type>(has_type<c10::kComplexHalf>);
  };
  define_scan("cumprod cumprod_");
  define_scan("cumsum cumsum_").rounds(running_sum_in_16_bits());
}

}  // namespace keel::ops::sorts
