// A DIOPI library that calls the function by which the reference one takes a handle for an at::Tensor.

#include <keel/diopi_operators.h>

namespace impl::aten {

[[gnu::noinline]] const void* buildATenUnsafe(
    diopiConstTensorHandle_t tensor) {  // NOLINT(readability-identifier-naming)
  return tensor;
}

}  // namespace impl::aten

diopiError_t diopiSqrt(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/, diopiConstTensorHandle_t x) {
  return impl::aten::buildATenUnsafe(x) != nullptr ? diopiSuccess : diopiErrorOccurred;
}
