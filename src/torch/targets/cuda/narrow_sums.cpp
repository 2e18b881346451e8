#include "targets/cuda/narrow_sums.h"

#include <ATen/Dispatch.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>

#include "plan/call.h"

namespace keel::cuda {
namespace {

using at::Tensor;
using ops::Call;
using ops::Rounded;

bool is_narrow(c10::ScalarType type) { return type == c10::kHalf || type == c10::kBFloat16; }

// Returns None if the overload has no such parameter.
c10::IValue argument(const c10::FunctionSchema& schema, ops::Values arguments, std::string_view parameter) {
  const auto position = schema.argumentIndexWithName(parameter);
  return position ? arguments[*position] : c10::IValue();
}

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

bool runs_down_narrow_columns(const Call& call) {
  const Tensor& self = call["self"].toTensor();
  const c10::ScalarType type = call["dtype"].isInt()    ? call["dtype"].toScalarType()
                               : call["out"].isTensor() ? call["out"].toTensor().scalar_type()
                                                        : self.scalar_type();
  if (!is_narrow(type) || self.dim() < 2 || self.numel() == 0) {
    return false;
  }
  const int64_t dim = c10::maybe_wrap_dim(call["dim"].toInt(), self.dim());
  return dim != self.dim() - 1 && self.size(dim) != self.numel();
}

void run_down_columns(const Rounded& call) {
  const Tensor given = call.stack[0].toTensor().clone(at::MemoryFormat::Contiguous);
  const int64_t dim = c10::maybe_wrap_dim(call.stack[1].toInt(), given.dim());
  call.kernel(call.stack);
  const Tensor& result = call.stack[0].toTensor();
  const Tensor sums = given.to(result.scalar_type());
  const int64_t width = c10::multiply_integers(sums.sizes().slice(dim + 1));
  const int64_t block = width * sums.size(dim);
  AT_DISPATCH_REDUCED_FLOATING_TYPES(sums.scalar_type(), "run_down_columns", [&] {
    auto* data = sums.mutable_data_ptr<scalar_t>();
    for (int64_t first = 0; first < sums.numel(); first += block) {
      for (int64_t each = first + width; each < first + block; ++each) {
        data[each] += data[each - width];
      }
    }
  });
  result.copy_(sums);
}

}  // namespace

bool adds_in_16_bits(const c10::FunctionSchema& schema, ops::Values arguments) {
  if (!schema.name().starts_with("aten::scatter")) {
    return false;
  }
  const c10::IValue reduce = argument(schema, arguments, "reduce");
  const bool adds = reduce.isString() ? reduce.toStringView() == "add" || reduce.toStringView() == "sum" ||
                                            reduce.toStringView() == "mean"
                                      : schema.name().starts_with("aten::scatter_add");
  const Tensor& self = arguments[0].toTensor();
  return adds && is_narrow(self.scalar_type()) && self.dim() > 0 && arguments[3].isTensor() &&
         arguments[2].toTensor().numel() > 1;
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

ops::Rounding running_sum_in_16_bits() { return {.applies = runs_down_narrow_columns, .call = run_down_columns}; }

}  // namespace keel::cuda
