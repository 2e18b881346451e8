// Operators whose CUDA code synchronises, though their results' shapes do not depend on values. So they cannot be
// captured, the sync debug mode sees them, and a program may rely on them for order.

#include "rules/rules.h"

namespace keel::rules {
namespace {

struct Wait {
  std::string_view names;
  Verdict::Wait when;
  bool (*applies)(const Call&) = always;
};

bool has_value_on_device(const Call& call) { return call["value"].isTensor() && !call["value"].toTensor().is_cpu(); }

bool has_cpu_scalar(const Call& call) { return std::ranges::any_of(call.operands(), &Call::Operand::by_value); }

// A mask becomes indices, and a CPU value is uploaded. Together they may become a masked_fill_, which does neither.
bool put_waits(const Call& call) {
  size_t indices = 0;
  size_t masks = 0;
  ops::for_each_tensor(call["indices"], [&](const at::Tensor& index) {
    ++indices;
    masks += ops::is_mask(index) ? 1 : 0;
  });
  const bool has_cpu_value = tensor_of(call, "values").is_cpu();
  const bool is_fill = has_cpu_value && indices == 1 && masks == 1 && !call["accumulate"].toBool();
  return !is_fill && (masks != 0 || has_cpu_value);
}

bool has_no_range(const Call& call) { return call["min"].toScalar().toDouble() == call["max"].toScalar().toDouble(); }

// With few test elements it compares each, and otherwise it takes unique ones.
bool sorts_test_elements(const Call& call) {
  constexpr double kScale = 10;
  constexpr double kExponent = 0.145;
  const auto limit = static_cast<int64_t>(kScale * std::pow(static_cast<double>(first_of(call).numel()), kExponent));
  return tensor_of(call, "test_elements").numel() >= limit && !call["assume_unique"].toBool();
}

bool has_long_slices(const Call& call) {
  constexpr int64_t kLongestFused = 2048;
  return first_of(call).dim() > 0 && first_of(call).size(call["dim"].toInt()) > kLongestFused;
}

bool is_decided_on_host(const Call& call) {
  const at::Tensor other = tensor_of(call, "other");
  return first_of(call).sizes() != other.sizes() || first_of(call).is_same(other);
}

// NOLINTBEGIN(modernize-use-designated-initializers): it is a table.
constexpr auto kWaits = std::to_array<Wait>({
    {"masked_fill index_fill", Verdict::kBefore, has_value_on_device},  // cuda/Indexing.cu
    {"where", Verdict::kBefore, has_cpu_scalar},                        // TensorCompare.cpp
    {"isin.Tensor_Tensor isin.Tensor_Tensor_out", Verdict::kBefore, sorts_test_elements},
    {"_index_put_impl", Verdict::kBefore, put_waits},  // TensorAdvancedIndexing.cpp
    {"histc", Verdict::kBefore, has_no_range},         // cuda/SummaryOps.cu
    {"mode", Verdict::kBefore, has_long_slices},       // cuda/TensorModeKernel.cu
    {"searchsorted", Verdict::kBefore,
     [](const Call& call) { return tensor_of(call, "sorter").defined(); }},  // BucketizationUtils.h
    {"linalg_matrix_exp", Verdict::kBefore,
     [](const Call& call) { return first_of(call).size(-1) > 1; }},  // LinearAlgebra.cpp
    {"_ctc_loss _ctc_loss_backward", Verdict::kBefore},              // cuda/LossCTC.cu uploads the lengths.
    {"equal", Verdict::kUnseen, is_decided_on_host},                 // cuda/Equal.cpp
    {"unique_dim unique_dim_consecutive", Verdict::kUnseen},         // cuda/Unique.cu waits inside Thrust.
    {"unique_consecutive", Verdict::kUnseen, [](const Call& call) { return call["dim"].isInt(); }},
    {"_linalg_svd _linalg_eigh linalg_matrix_sqrth linalg_polar linalg_eig _linalg_eigvals linalg_eigvals",
     Verdict::kAfter},  // BatchLinearAlgebra.cpp
});
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace

void add_waits() {
  for (const Wait& wait : kWaits) {
    ops::add_rule(wait.names, [&wait](const Call& call, Verdict& verdict) {
      if (first_of(call).numel() != 0 && wait.applies(call)) {
        verdict.wait = wait.when;
      }
    });
  }
}

}  // namespace keel::rules
