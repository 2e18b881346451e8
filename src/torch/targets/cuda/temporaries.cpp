#include "targets/cuda/temporaries.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/ReduceOpsUtils.h>
#include <ATen/native/Resize.h>
#include <bit>
#include <numeric>

#include "runtime/text.h"

namespace keel::cuda {
namespace {

constexpr int64_t kFewestPerThread = 16;

constexpr int64_t kMostPerThread = 256;

// The allocator's blocks are aligned, and a key does not say where a view begins.
Tensor without_data(const ops::Layout& layout) { return layout.cpu_view(std::bit_cast<void*>(uintptr_t{1} << 12)); }

// Returns how many neighbouring outputs a thread loads at once.
int64_t output_vector_of(const at::TensorIterator& work) {
  const int first = work.num_reduce_dims();
  int64_t width = std::gcd(int64_t{4}, work.shape()[first]);
  for (int dim = 0; dim < work.ndim(); ++dim) {
    width = dim == first ? width : std::gcd(width, work.strides(1)[dim] / work.element_size(1));
  }
  return width;
}

void stage(Planner& planner, const at::TensorIterator& work, int64_t accumulator) {
  const int64_t outputs = work.num_output_elements();
  const int64_t inputs = work.numel() / outputs;
  const int reduced = work.num_reduce_dims();
  const bool along_memory = reduced == work.ndim() || work.strides(1)[0] < work.strides(1)[reduced];
  const int64_t vector = !along_memory && work.strides(1)[reduced] == work.element_size(1) ? output_vector_of(work) : 1;

  const int64_t most_threads = (work.dtype(1) == c10::kComplexDouble ? 256 : 512) / vector;
  const auto side = [&](int64_t length) {
    return std::min(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length))), most_threads);
  };
  const int64_t across = side(along_memory ? inputs : outputs / vector);
  const int64_t height = std::min(side(along_memory ? outputs : inputs), most_threads / std::min(across, kWarp));
  const int64_t width = std::min(across, most_threads / height);

  const int64_t per_thread = ceil_div(inputs, along_memory ? width * height : height);
  const int64_t columns = ceil_div(outputs / vector, along_memory ? 1 : width);
  const int64_t resident = gpu().sms * (gpu().threads_per_sm / (width * height));
  if (per_thread < kMostPerThread || columns > resident) {
    return;
  }
  const int64_t blocks = std::max(std::min(ceil_div(resident, columns), ceil_div(per_thread, kFewestPerThread)),
                                  ceil_div(per_thread, kMostPerThread));
  if (blocks > 1) {
    const Tensor buffer = planner.take(accumulator * outputs * blocks * (along_memory ? 1 : width * vector));
    const Tensor semaphores = planner.empty({columns}, c10::kInt);
  }
}

constexpr int64_t kLongestInPlace = 4096;

// CUB aligns each part of its scratch, and asks for room to align the whole.
int64_t scratch_of(std::initializer_list<int64_t> parts) {
  constexpr int64_t kAlignment = 256;
  return std::accumulate(parts.begin(), parts.end(), kAlignment - 1,
                         [](int64_t total, int64_t part) { return total + (ceil_div(part, kAlignment) * kAlignment); });
}

int64_t length_along(const Tensor& tensor, int64_t dim) { return tensor.dim() == 0 ? 1 : tensor.size(dim); }

// cuda/SortStable.cu sorts a few long rows one by one, a few short ones as a whole, and many as segments.
void sort_long_rows(Planner& planner, int64_t rows, int64_t length, int64_t key) {
  constexpr int64_t kLongRow = 1000000;
  constexpr int64_t kManyRows = 128;
  const int64_t count = rows * length;
  if (rows == 1 || length >= kLongRow) {
    const Tensor positions = planner.take(length * kIndex);
    for (int64_t row = 0; row < rows; ++row) {
      cub::radix_sort(planner, length, key + kIndex, 8 * key);
    }
  } else if (rows < kManyRows) {
    const std::array places{planner.take(count * kIndex), planner.take(count * kIndex)};
    {
      const Tensor keys = planner.take(count * key);
      cub::radix_sort(planner, count, key + kIndex, 8 * key);
    }
    cub::radix_sort(planner, count, kIndex, 64 - std::countl_zero(static_cast<uint64_t>(rows - 1)));
  } else {
    const Tensor positions = planner.take(count * kIndex);
    planner.take(scratch_of({count * key, count * kIndex}));
  }
}

// cuda/TensorTopK.cu shares each row among blocks if it is long enough for the number of rows.
void select_with_many_blocks(Planner& planner, int64_t rows, int64_t length, int64_t key) {
  constexpr std::array<std::pair<int64_t, int64_t>, 7> kShortest{
      {{20, 20000}, {40, 10000}, {80, 8000}, {199, 5000}, {799, 3000}, {4000, 800}, {INT64_MAX, 400}}};
  constexpr int64_t kThreads = 256;
  constexpr int64_t kBlocksPerSm = 6;
  constexpr int64_t kDigits = 256;
  if (length < std::ranges::find_if(kShortest, [&](auto limit) { return rows <= limit.first; })->second) {
    return;
  }
  const int64_t each = std::clamp<int64_t>(ceil_div(rows * length, gpu().sms * kBlocksPerSm * kThreads), 4, 64);
  const int64_t blocks = rows * ceil_div(length, each * kThreads);
  std::vector<Tensor> counters;
  for (const int64_t bytes : {rows * key, rows * 8, rows * 2 * std::max<int64_t>(key, 4), blocks * kDigits * 2,
                              rows * kDigits * 4, blocks * 4, blocks * 4}) {
    counters.push_back(planner.take(bytes));
  }
  cub::scan(planner, blocks);
  cub::scan(planner, blocks);
}

}  // namespace

Reduction summing_to(c10::ScalarType type) {
  const c10::ScalarType wide = at::toOpMathType(type);
  return {.result = type, .accumulator = size_of(wide), .accumulates_in_result = wide == type};
}

// The accumulator holds Welford's four numbers.
Reduction finding_variance(c10::ScalarType type) {
  return {.result = type, .accumulator = 4 * size_of(at::toOpMathType(type)), .accumulates_in_result = false};
}

void reduce(Planner& planner, const Tensor& input, c10::IntArrayRef dims, const Reduction& reduction) {
  if (input.numel() < kMostPerThread) {
    return;
  }
  const auto is_reduced = at::native::make_dim_mask(dims, input.dim());
  c10::DimVector sizes(input.sizes());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    sizes[dim] = is_reduced[dim] ? 1 : sizes[dim];
  }
  const Tensor output = without_data({reduction.result, sizes});
  const Tensor source = without_data(ops::Layout(input));
  const at::TensorIterator work = at::TensorIteratorConfig()
                                      .set_check_mem_overlap(false)
                                      .check_all_same_dtype(false)
                                      .resize_outputs(false)
                                      .is_reduction(true)
                                      .add_output(output)
                                      .add_const_input(source)
                                      .build();
  if (work.can_use_32bit_indexing()) {
    stage(planner, work, reduction.accumulator);
    return;
  }
  const bool keeps_sums = !reduction.accumulates_in_result && output.element_size() < reduction.accumulator;
  const Tensor sums = planner.take(keeps_sums ? output.numel() * reduction.accumulator : 0);
  for (const at::TensorIterator& part : work.with_32bit_indexing()) {
    stage(planner, part, reduction.accumulator);
  }
}

void sum(Planner& planner, const Tensor& input, c10::IntArrayRef dims) {
  reduce(planner, input, dims, summing_to(input.scalar_type()));
}

std::function<void(Planner&)> contiguous_copies_of(std::string_view parameters, std::string_view follows) {
  return [=](Planner& planner) {
    planner.results();
    const auto format = follows.empty() ? at::MemoryFormat::Contiguous : planner[follows].suggest_memory_format();
    std::vector<Tensor> copies;
    for (const std::string_view parameter : split(parameters, ' ')) {
      copies.push_back(planner.contiguous(planner[parameter], format));
    }
  };
}

std::array<Tensor, 2> sort_indices(Planner& planner, int64_t count, c10::ScalarType type, int64_t bits) {
  std::array sorted{planner.empty({count}, type), planner.empty({count}, type)};
  const Tensor positions = planner.empty({count}, type);
  cub::radix_sort(planner, count, 2 * positions.element_size(), bits);
  return sorted;
}

void sort_into_results(Planner& planner, const Tensor& input, int64_t dim) {
  const int64_t length = length_along(input, dim);
  if (length <= kLongestInPlace) {
    planner.take(length > 1 ? length * kIndex : 0);
    return;
  }
  std::vector<Tensor> copies;
  if (!input.is_non_overlapping_and_dense() || input.stride(dim) != 1) {
    copies.push_back(planner.empty_like(input));
  }
  if (at::infer_dense_strides(input.sizes(), input.strides())[at::maybe_wrap_dim(dim, input.dim())] != 1) {
    copies.insert(copies.end(), {planner.empty_like(input), planner.empty_like(input, c10::kLong)});
  }
  sort_long_rows(planner, input.numel() / length, length, input.element_size());
}

void top_k_into_results(Planner& planner, const Tensor& input, int64_t dim, int64_t k, bool sorted) {
  const int64_t length = length_along(input, dim);
  if (k == 0) {
    return;
  }
  {
    const Tensor plain = planner.contiguous(input);
    select_with_many_blocks(planner, input.numel() / length, length, input.element_size());
  }
  if (sorted && k > kLongestInPlace) {
    const ops::Layout& kept = planner.output();
    const std::array copies{planner.empty(kept.sizes, c10::kLong), planner.empty(kept.sizes, input.scalar_type())};
    sort_into_results(planner, copies[1], dim);
    planner.empty(kept.sizes, c10::kLong);
  }
}

void cub::scan(Planner& planner, int64_t items) {
  constexpr int64_t kTile = 2048;
  planner.take(scratch_of({768, ceil_div(items, kTile) * 8}));
}

// A pass takes eight bits. With several, the items go back and forth between the result and a copy.
void cub::radix_sort(Planner& planner, int64_t items, int64_t item_bytes, int64_t bits) {
  constexpr int64_t kTile = 3840;
  constexpr int64_t kDigits = 256;
  const int64_t passes = ceil_div(bits, 8);
  planner.take(items <= kTile ? 1
                              : scratch_of({passes * kDigits * 8, ceil_div(items, kTile) * kDigits * 4,
                                            passes > 1 ? items * item_bytes : 0, passes * 4}));
}

}  // namespace keel::cuda
