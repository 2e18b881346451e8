#include "targets/cuda/narrow_sums.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>

#include <bit>
#include <span>

#include "plan/call.h"
#include "targets/cuda/arithmetic.h"

namespace keel::cuda {
namespace {

using at::Tensor;
using ops::argument;
using ops::Call;
using ops::Rounded;

bool is_narrow(c10::ScalarType type) { return type == c10::kHalf || type == c10::kBFloat16; }

Tensor filled(c10::IntArrayRef sizes, double value, const Tensor& like) {
  return at::full({}, value, like.options()).expand(sizes);
}

// The indices have been checked, and have the shape of the values.
void add_along(const Tensor& sums, int64_t dim, const Tensor& index, const Tensor& values) {
  c10::DimVector strides(sums.strides());
  const int64_t step = std::exchange(strides[dim], 0);
  at::TensorIterator work = at::TensorIteratorConfig()
                                .set_check_mem_overlap(false)
                                .check_all_same_dtype(false)
                                .resize_outputs(false)
                                .enforce_linear_iteration()
                                .add_owned_output(sums.as_strided(index.sizes(), strides))
                                .add_const_input(index)
                                .add_const_input(values)
                                .build();
  AT_DISPATCH_REDUCED_FLOATING_TYPES(sums.scalar_type(), "add_along", [&] {
    const auto add = [&](char** data, const int64_t* bytes, int64_t count) {
      for (int64_t each = 0; each < count; ++each) {
        const auto place = c10::load<int64_t>(data[1] + (each * bytes[1]));
        reinterpret_cast<scalar_t*>(data[0] + (each * bytes[0]))[place * step] +=
            c10::load<scalar_t>(data[2] + (each * bytes[2]));
      }
    };
    work.serial_for_each(add, {0, work.numel()});
  });
}

c10::ScalarType type_of_sums(const c10::FunctionSchema& schema, ops::Values arguments) {
  const c10::IValue& out = argument(schema, arguments, "out");
  return arguments[2].isInt() ? arguments[2].toScalarType()
                              : (out.isTensor() ? out : arguments[0]).toTensor().scalar_type();
}

bool has_many_narrow_sums(const Call& call) {
  const Tensor& self = call["self"].toTensor();
  const c10::ScalarType type = type_of_sums(call.op().handle.schema(), call.arguments());
  const Tensor& written = call.op().has_out ? call["out"].toTensor() : self;
  const bool is_refused =
      (call.op().has_out || call.op().handle.schema().is_mutable()) && written.scalar_type() != type;
  return is_narrow(type) && !is_refused && self.dim() >= 2 && self.numel() != 0 &&
         self.size(call["dim"].toInt()) != self.numel();
}

// Both are 16-bit numbers in floats, which the compiler can vectorise. A subnormal sum of such numbers is exact.
template <class Number>
float narrow_sum(float left, float right) {
  constexpr uint32_t kDropped = std::numeric_limits<float>::digits - std::numeric_limits<Number>::digits;
  constexpr uint32_t kLastBit = 1U << kDropped;
  const auto bits = std::bit_cast<uint32_t>(left + right);
  const uint32_t odd = (bits / kLastBit) & 1U;
  const auto sum = std::bit_cast<float>((bits + (kLastBit / 2) - 1 + odd) & ~(kLastBit - 1));
  if constexpr (std::is_same_v<Number, c10::Half>) {
    // This overflows where float16 does.
    return sum * 0x1p112F * 0x1p-112F;
  }
  return sum;
}

template <class Number>
void run_down_columns(std::span<float> block, size_t width) {
  for (size_t each = width; each < block.size(); ++each) {
    block[each] = narrow_sum<Number>(block[each], block[each - width]);
  }
}

// cuda/ScanUtils.cuh gives a row from 16 to 512 threads, with two numbers each. Its unsigned difference wraps.
size_t tile_of(uint64_t rows, uint64_t length) {
  const auto log_threads = static_cast<uint32_t>(9 + std::bit_width(length - 1) - std::bit_width(rows - 1)) / 2;
  return size_t{2} << std::clamp(log_threads, 4U, 9U);
}

// Sklansky's method scans both halves, and adds the lower one's total to the upper one.
template <class Number, size_t size = 1024>
void scan_tile(std::span<float> numbers) {
  if constexpr (size > 1) {
    constexpr size_t kHalf = size / 2;
    if (numbers.size() <= kHalf) {
      return scan_tile<Number, kHalf>(numbers);
    }
    const std::span upper = numbers.subspan(kHalf);
    scan_tile<Number, kHalf>(numbers.first(kHalf));
    scan_tile<Number, kHalf>(upper);
    const float lower_total = numbers[kHalf - 1];
    std::ranges::transform(upper, upper.begin(), [=](float each) { return narrow_sum<Number>(each, lower_total); });
  }
}

template <class Number>
void run_along_row(std::span<float> row, size_t tile) {
  for (size_t first = 0; first < row.size(); first += tile) {
    row[first] = narrow_sum<Number>(row[first], first == 0 ? 0 : row[first - 1]);
    scan_tile<Number>(row.subspan(first, std::min(tile, row.size() - first)));
  }
}

void run_sums(const Rounded& call) {
  const c10::ScalarType type = type_of_sums(call.schema, call.stack);
  const Tensor sums = call.stack[0].toTensor().to(type).contiguous().to(c10::kFloat);
  const int64_t dim = c10::maybe_wrap_dim(call.stack[1].toInt(), sums.dim());
  const int64_t width = c10::multiply_integers(sums.sizes().slice(dim + 1));
  const int64_t block = width * sums.size(dim);
  const int64_t blocks = sums.numel() / block;
  AT_DISPATCH_REDUCED_FLOATING_TYPES(type, "run_sums", [&] {
    auto* data = sums.mutable_data_ptr<float>();
    at::parallel_for(0, blocks, at::divup(at::internal::GRAIN_SIZE, block), [&](int64_t begin, int64_t end) {
      for (int64_t each = begin; each < end; ++each) {
        const std::span numbers(data + (each * block), block);
        dim == sums.dim() - 1 ? run_along_row<scalar_t>(numbers, tile_of(blocks, block))
                              : run_down_columns<scalar_t>(numbers, width);
      }
    });
  });
  const Tensor* destination = destination_of(call);
  call.stack = {destination != nullptr ? destination->copy_(sums) : sums.to(type)};
}

}  // namespace

bool adds_by_scatter(const c10::FunctionSchema& schema, ops::Values arguments) {
  const c10::IValue& reduce = argument(schema, arguments, "reduce");
  if (!reduce.isString()) {
    return schema.name().starts_with("aten::scatter_add");
  }
  const std::string_view how = reduce.toStringView();
  return schema.name().starts_with("aten::scatter") && (how == "add" || how == "sum" || how == "mean");
}

bool adds_in_16_bits(const c10::FunctionSchema& schema, ops::Values arguments) {
  const Tensor& self = arguments[0].toTensor();
  return is_narrow(self.scalar_type()) && adds_by_scatter(schema, arguments) && self.dim() > 0 &&
         arguments[3].isTensor() && arguments[2].toTensor().numel() > 1;
}

// The kernel adds only zeros, so it checks the indices and lays down what the sums start from.
void add_by_index_in_16_bits(const Rounded& call) {
  const bool is_mean = argument(call.schema, call.stack, "reduce") == c10::IValue("mean");
  const bool counts_self = is_mean && argument(call.schema, call.stack, "include_self").toBool();
  const Tensor index = call.stack[2].toTensor().to(c10::kLong);
  const Tensor values = call.stack[3].toTensor();
  const int64_t dim = c10::maybe_wrap_dim(call.stack[1].toInt(), values.dim());
  call.stack[3] = filled(values.sizes(), -0.0, values);
  if (is_mean) {
    call.stack[4] = "sum";
  }
  call.kernel(call.stack);

  const Tensor& sums = call.stack[0].toTensor();
  add_along(sums, dim, index, values.as_strided(index.sizes(), values.strides()));
  if (is_mean) {
    const Tensor counts = at::zeros_like(sums).fill_(counts_self ? 1 : 0);
    add_along(counts, dim, index, filled(index.sizes(), 1, counts));
    sums.div_(counts.clamp_min_(1));
  }
}

ops::Rounding running_sum_in_16_bits() { return {.applies = has_many_narrow_sums, .call = run_sums}; }

}  // namespace keel::cuda
