#include "ops/transforms_memory.h"

#include <ATen/TensorUtils.h>
#include <ATen/WrapDimUtils.h>

#include <bit>
#include <ranges>

namespace keel::ops::transforms::memory {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using c10::ScalarType;
using cuda::bytes_in;

constexpr size_t kMostDimsAtOnce = 3;

bool has_prime_above(int64_t limit, int64_t size) {
  for (int64_t factor = 2; factor <= limit && size > 1; ++factor) {
    while (size % factor == 0) {
      size /= factor;
    }
  }
  return size > 1;
}

// This is an estimate. On an H200, short signals with small factors took nothing, and others as much as their complex
// form. cuFFT's manual allows eight times that, for Bluestein's padded copies of a long signal with a large prime.
int64_t workspace_elements(int64_t signals, IntArrayRef sizes, bool is_real) {
  constexpr int64_t kLongestInOneKernel = 16384;
  constexpr int64_t kLongestPaddedInOneKernel = 2048;
  constexpr int64_t kLargestQuickRadix = 7;
  constexpr int64_t kLargestRadix = 127;
  const auto is_simple = [](int64_t size) {
    return size <= kLongestInOneKernel && !has_prime_above(kLargestQuickRadix, size);
  };
  if (std::ranges::all_of(sizes, is_simple)) {
    return 0;
  }
  const int64_t whole = signals * c10::multiply_integers(sizes);
  int64_t most = is_real && sizes.back() % 2 == 0 ? whole / 2 : whole;
  for (const int64_t size : sizes) {
    if (size > kLongestPaddedInOneKernel && has_prime_above(kLargestRadix, size)) {
      most = std::max(most, whole / size * 2 * static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * size))));
    }
  }
  return most;
}

// cuFFT reads signals in place if they could be cut from a contiguous tensor. The first dimension counts them.
bool is_embedded(const Tensor& signals) {
  int64_t inner = signals.stride(-1);
  for (int64_t dim = signals.dim() - 2; dim > 0 && inner > 0; --dim) {
    if (signals.size(dim) != 1) {
      inner = signals.stride(dim) % inner == 0 ? signals.stride(dim) : 0;
    }
  }
  return inner > 0 && (signals.size(0) == 1 || signals.stride(0) != 0);
}

// Runs one of cuFFT's plans, and returns a tensor without memory that is laid out as its result.
Tensor run_plan(Planner& planner, const Tensor& input, IntArrayRef dims, IntArrayRef result_sizes, bool is_real) {
  c10::DimVector order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) {
      order.push_back(dim);
    }
  }
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return input.stride(dim); });
  order.append(dims.begin(), dims.end());
  const Tensor permuted = input.permute(order);
  c10::DimVector shape{c10::multiply_integers(permuted.sizes().slice(0, order.size() - dims.size()))};
  c10::DimVector lengths;
  for (const int64_t dim : dims) {
    shape.push_back(input.size(dim));
    lengths.push_back(std::max(input.size(dim), result_sizes[dim]));
  }
  const auto strides = at::detail::computeStride(permuted.sizes(), permuted.strides(), shape);
  const bool is_in_place = strides && is_embedded(Layout(input.scalar_type(), shape, *strides).cpu_view(nullptr));
  const Tensor copy = planner.take(is_in_place ? 0 : bytes_in(input));
  const ScalarType type = c10::toComplexType(input.scalar_type());
  planner.empty({workspace_elements(shape[0], lengths, is_real)}, type);

  c10::DimVector result_strides(order.size());
  int64_t step = 1;
  for (const int64_t dim : order | std::views::reverse) {
    result_strides[dim] = std::exchange(step, step * result_sizes[dim]);
  }
  return Layout(type, result_sizes, result_strides).cpu_view(nullptr);
}

// The innermost dimensions go first. Between plans the signals go back and forth between two buffers.
Tensor run_complex_plans(Planner& planner, Tensor signals, c10::DimVector dims, bool is_first) {
  Tensor spare;
  while (!dims.empty()) {
    if (!std::exchange(is_first, false) && !spare.defined()) {
      spare = planner.take(bytes_in(signals));
    }
    std::ranges::stable_sort(dims, std::greater(), [&](int64_t dim) { return signals.stride(dim); });
    const size_t left = dims.size() - std::min(dims.size(), kMostDimsAtOnce);
    signals = run_plan(planner, signals, IntArrayRef(dims).slice(left), signals.sizes(), /*is_real=*/false);
    dims.resize(left);
  }
  return signals;
}

c10::DimVector dims_of(const Planner& planner) {
  c10::DimVector dims = planner.call()["dim"].toDimVector();
  at::maybe_wrap_dims(dims, planner["self"].dim());
  return dims;
}

bool takes_one_plan(IntArrayRef dims) {
  return dims.size() <= kMostDimsAtOnce && (dims.size() < 2 || dims[0] != 0 || dims[1] != 1);
}

}  // namespace

void complex_to_complex(Planner& planner) {
  planner.results();
  if (const c10::DimVector dims = dims_of(planner); !dims.empty()) {
    planner.lay_out(0, run_complex_plans(planner, planner["self"], dims, /*is_first=*/true).strides());
  }
}

// Several plans work on one side of the spectrum, which is then copied into the whole if that is wanted.
void real_to_complex(Planner& planner) {
  planner.results();
  const Tensor input = planner["self"];
  const c10::DimVector dims = dims_of(planner);
  if (takes_one_plan(dims)) {
    planner.lay_out(0, run_plan(planner, input, dims, planner.output().sizes, /*is_real=*/true).strides());
    return;
  }
  c10::DimVector halved(input.sizes());
  halved[dims.back()] = (halved[dims.back()] / 2) + 1;
  const Tensor begun = run_plan(planner, input, dims.back(), halved, /*is_real=*/true);
  const Tensor side = run_complex_plans(planner, begun, {dims.begin(), dims.end() - 1}, /*is_first=*/false);
  if (side.sizes() == planner.output().sizes) {
    planner.lay_out(0, side.strides());
  } else {
    planner.lay_out_contiguously(0);
  }
}

// cuFFT overwrites this transform's input, so it is given a copy.
void complex_to_real(Planner& planner) {
  planner.results();
  c10::DimVector dims = dims_of(planner);
  const Tensor copy = planner.empty(planner["self"].sizes(), planner["self"].scalar_type());
  Tensor signals = copy;
  if (!takes_one_plan(dims)) {
    signals = run_complex_plans(planner, planner["self"], {dims.begin(), dims.end() - 1}, /*is_first=*/true);
    dims = {dims.back()};
  }
  planner.lay_out(0, run_plan(planner, signals, dims, planner.output().sizes, /*is_real=*/true).strides());
}

}  // namespace keel::ops::transforms::memory
