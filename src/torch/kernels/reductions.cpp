// Reductions and sorts. No dimensions means all, and the rank of `out` says whether they are kept.

#include "bridge.h"

using namespace keel::kernels;

diopiError_t diopiSum(Context /*context*/, Out out, In x, Sizes dims) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::sum_out(result, input, t(dims), result.dim() == input.dim(), result.scalar_type());
  });
}

diopiError_t diopiMean(Context /*context*/, Out out, In x, Sizes dims) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::mean_out(result, input, t(dims), result.dim() == input.dim(), result.scalar_type());
  });
}

// A caller may give one index the shape [1], where ATen's has no dimension.
diopiError_t diopiArgmax(Context /*context*/, Out out, In x, const int64_t* dim, bool keepdim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    result.numel() == 1 ? store(result, at::cpu::argmax(t(x), if_given(dim), keepdim))
                        : at::cpu::argmax_out(result, t(x), if_given(dim), keepdim);
  });
}

diopiError_t diopiArgmin(Context /*context*/, Out out, In x, const int64_t* dim, bool keepdim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    result.numel() == 1 ? store(result, at::cpu::argmin(t(x), if_given(dim), keepdim))
                        : at::cpu::argmin_out(result, t(x), if_given(dim), keepdim);
  });
}

diopiError_t diopiStd(Context /*context*/, Out out, In x, Sizes dims, Number correction) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::std_out(result, input, t(dims), t.optional(correction), result.dim() == input.dim());
  });
}

diopiError_t diopiProd(Context /*context*/, Out out, In x, const int64_t* dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    dim != nullptr ? at::cpu::prod_out(result, input, *dim, result.dim() == input.dim(), result.scalar_type())
                   : store(result, at::cpu::prod(input, result.scalar_type()));
  });
}

diopiError_t diopiAny(Context /*context*/, Out out, In x, const int64_t* dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    dim != nullptr ? at::cpu::any_out(result, input, *dim, result.dim() == input.dim())
                   : at::cpu::any_out(result, input);
  });
}

diopiError_t diopiAll(Context /*context*/, Out out, In x, const int64_t* dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    dim != nullptr ? at::cpu::all_out(result, input, *dim, result.dim() == input.dim())
                   : at::cpu::all_out(result, input);
  });
}

diopiError_t diopiMin(Context /*context*/, Out out, Out indices, In x, int64_t dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::min_out(result, t(indices), input, dim, result.dim() == input.dim());
  });
}

diopiError_t diopiMinAll(Context /*context*/, Out out, In x) {
  return bridged([&](Bridge& t) { store(t(out), at::cpu::min(t(x))); });
}

diopiError_t diopiMax(Context /*context*/, Out out, Out indices, In x, int64_t dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::max_out(result, t(indices), input, dim, result.dim() == input.dim());
  });
}

diopiError_t diopiMaxAll(Context /*context*/, Out out, In x) {
  return bridged([&](Bridge& t) { store(t(out), at::cpu::max(t(x))); });
}

diopiError_t diopiAmax(Context /*context*/, Out out, In x, Sizes dims, bool keepdim) {
  return bridged([&](Bridge& t) { at::cpu::amax_out(t(out), t(x), t(dims), keepdim); });
}

diopiError_t diopiCumsum(Context /*context*/, Out out, In x, int64_t dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::cumsum_out(result, input, dim, result.scalar_type());
  });
}

diopiError_t diopiNorm(Context /*context*/, Out out, In x, Number order, Sizes dims) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::norm_out(result, input, t.optional(order), t(dims), result.dim() == input.dim());
  });
}

diopiError_t diopiLinalgVecNorm(Context /*context*/, Out out, In x, diopiScalar_t* order, Sizes dims, bool keepdim) {
  return bridged([&](Bridge& t) { at::cpu::linalg_vector_norm_out(t(out), t(x), t(order), t(dims), keepdim); });
}

diopiError_t diopiSort(Context /*context*/, Out values, Out indices, In x, int64_t dim, bool descending,
                       const bool* stable) {
  return bridged([&](Bridge& t) {
    at::cpu::sort_out(t(values), t(indices), t(x), stable != nullptr && *stable, dim, descending);
  });
}

diopiError_t diopiTopk(Context /*context*/, Out values, Out indices, In x, int64_t k, int64_t dim, bool largest,
                       bool sorted) {
  return bridged([&](Bridge& t) { at::cpu::topk_out(t(values), t(indices), t(x), k, dim, largest, sorted); });
}
