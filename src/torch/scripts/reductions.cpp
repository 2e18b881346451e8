// Reduce.cuh: where a thread would have too much to add up, several blocks share an output through a staging buffer.

#include <ATen/TensorIterator.h>
#include <ATen/native/ReduceOpsUtils.h>

#include <bit>

#include "core/torch_version.h"
#include "scripts/scripts.h"

namespace keel::scripts {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kFewestPerThread = 16;
constexpr int64_t kMostPerThread = 256;

// The allocator's blocks are aligned, and a key does not say where a view begins.
Tensor without_data(const ops::Layout& layout) { return layout.cpu_view(std::bit_cast<void*>(uintptr_t{1} << 12)); }

// How many neighbouring outputs a thread loads at once.
int64_t output_vector_of(const at::TensorIterator& work) {
  const int first = work.num_reduce_dims();
  int64_t width = std::gcd(int64_t{4}, work.shape()[first]);
  for (int dim = 0; dim < work.ndim(); ++dim) {
    width = dim == first ? width : std::gcd(width, work.strides(1)[dim] / work.element_size(1));
  }
  return width;
}

void stage(Host& host, const at::TensorIterator& work, int64_t accumulator) {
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
    const Tensor buffer = host.take(accumulator * outputs * blocks * (along_memory ? 1 : width * vector));
    const Tensor semaphores = host.empty({columns}, c10::kInt);
  }
}

c10::DimVector dims_of(const Host& host) {
  const c10::IValue& dim = host.call()["dim"];
  if (dim.isInt()) {
    return {dim.toInt()};
  }
  return dim.isNone() ? c10::DimVector() : dim.toDimVector();
}

int64_t size_of(c10::ScalarType type) { return static_cast<int64_t>(c10::elementSize(type)); }

Reduction summing_to(c10::ScalarType type) {
  const c10::ScalarType wide = at::toOpMathType(type);
  return {.result = type, .accumulator = size_of(wide), .accumulates_in_result = wide == type};
}

// Only half precision is widened as it is read. Any other input is converted whole.
Tensor readable_as(Host& host, c10::ScalarType type) {
  const Tensor input = host["self"];
  return at::isReducedFloatingType(input.scalar_type()) && type == c10::kFloat ? input : host.to(input, type);
}

void add_up(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  reduce(host, readable_as(host, type), dims_of(host), summing_to(type));
}

void take_norm(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  reduce(host, host["self"].is_complex() ? host["self"] : readable_as(host, type), dims_of(host), summing_to(type));
}

// TensorAdvancedIndexing.cpp sums a mask.
void count_nonzero(Host& host) {
  const Tensor mask =
      host["self"].scalar_type() == c10::kBool ? host["self"] : host.empty_like(host["self"], c10::kBool);
  host.results();
  sum(host, host.to(mask, c10::kLong), dims_of(host));
}

// The accumulator holds this many numbers, of the result's type.
template <int64_t numbers>
void compare(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  reduce(host, host["self"], dims_of(host),
         {.result = type, .accumulator = numbers * size_of(type), .accumulates_in_result = numbers == 1});
}

void test_truth(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  const c10::ScalarType held = release::kAccumulatesTruthsAsResult ? type : host["self"].scalar_type();
  reduce(host, host["self"], dims_of(host),
         {.result = type, .accumulator = size_of(held), .accumulates_in_result = true});
}

void compare_all(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  reduce(host, host.contiguous(host["self"]), {},
         {.result = type, .accumulator = size_of(type), .accumulates_in_result = true});
}

// A value and its index.
void locate(Host& host) {
  host.results();
  const c10::DimVector dims = dims_of(host);
  reduce(host, dims.empty() ? host.contiguous(host["self"]) : host["self"], dims,
         {.result = host.output().dtype, .accumulator = 16, .accumulates_in_result = false});
}

// Welford's four numbers.
void measure_spread(Host& host) {
  host.results();
  const c10::ScalarType type = host.output().dtype;
  reduce(host, host["self"], dims_of(host),
         {.result = type, .accumulator = 4 * size_of(at::toOpMathType(type)), .accumulates_in_result = false});
}

}  // namespace

void reduce(Host& host, const Tensor& input, c10::IntArrayRef dims, const Reduction& reduction) {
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
    stage(host, work, reduction.accumulator);
    return;
  }
  const bool keeps_sums = !reduction.accumulates_in_result && output.element_size() < reduction.accumulator;
  const Tensor sums = host.take(keeps_sums ? output.numel() * reduction.accumulator : 0);
  for (const at::TensorIterator& part : work.with_32bit_indexing()) {
    stage(host, part, reduction.accumulator);
  }
}

void sum(Host& host, const Tensor& input, c10::IntArrayRef dims) {
  reduce(host, input, dims, summing_to(input.scalar_type()));
}

void add_reductions() {
  ops::add_script("sum nansum mean prod", add_up);
  ops::add_script("norm linalg_vector_norm", take_norm);
  ops::add_script("count_nonzero", count_nonzero);
  ops::add_script("amax amin", compare<1>);
  ops::add_script("all any", test_truth);
  ops::add_script("aminmax", compare<2>);
  ops::add_script("max.default max.unary_out min.default min.unary_out", compare_all);
  ops::add_script("argmax argmin max.dim max.dim_max min.dim min.dim_min", locate);
  ops::add_script("var std var_mean std_mean", measure_spread);
}

}  // namespace keel::scripts
