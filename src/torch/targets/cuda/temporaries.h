#pragma once

#include <ATen/OpMathType.h>

#include "allocators/workspaces.h"
#include "plan/allocation_plan.h"
#include "targets/cuda/checks.h"

// What the operators' temporaries for CUDA share. Each names its source, under aten/src/ATen/native.
namespace keel::cuda {

using at::Tensor;
using Planner = ops::AllocationPlanner;

inline int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }

inline c10::ScalarType math_type(const Tensor& tensor) { return at::toOpMathType(tensor.scalar_type()); }

inline int64_t bytes_in(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

// The scratch memory of one reduction kernel, whose results have been allocated. No dimensions stand for all.
struct Reduction {
  c10::ScalarType result;
  int64_t accumulator;  // It counts bytes.
  bool accumulates_in_result;
};
void reduce(Planner& planner, const Tensor& input, c10::IntArrayRef dims, const Reduction& reduction);

// Does the same for a sum or a mean in the input's type.
void sum(Planner& planner, const Tensor& input, c10::IntArrayRef dims = {});

// These take CUB's scratch. Its tiles depend on the types and the GPU, so these may be off by a few KiB, or by 1%.
namespace cub {
void scan(Planner& planner, int64_t items);
void radix_sort(Planner& planner, int64_t items, int64_t item_bytes, int64_t bits);
}  // namespace cub

inline constexpr int64_t kWarp = 32;

Reduction summing_to(c10::ScalarType type);
Reduction finding_variance(c10::ScalarType type);

// Many kernels take only contiguous operands, or channels-last ones where `follows` names an operand that is so.
std::function<void(Planner&)> contiguous_copies_of(std::string_view parameters, std::string_view follows = {});

// Returns the indices in order, and where each came from.
std::array<Tensor, 2> sort_indices(Planner& planner, int64_t count, c10::ScalarType type, int64_t bits);

// As in cuda/Sort.cpp, long rows must be contiguous, in the input and in both results.
void sort_into_results(Planner& planner, const Tensor& input, int64_t dim);

void top_k_into_results(Planner& planner, const Tensor& input, int64_t dim, int64_t k, bool sorted);

inline int64_t size_of(c10::ScalarType type) { return static_cast<int64_t>(c10::elementSize(type)); }

inline int64_t bits_of(int64_t largest) { return 64 - std::countl_zero(static_cast<uint64_t>(largest) | 1U); }

inline constexpr int64_t kIndex = 8;  // An index has this many bytes.

}  // namespace keel::cuda
