/* A DIOPI library for the example driver: matrix products of float32, with any strides. Keel runs every other operator,
 * and every call that this declines, on the CPU. */

#include <keel/diopi_operators.h>

#include "chip.h"

/* A batch of matrices. A dimension that a tensor lacks or broadcasts has the stride 0. */
typedef struct {
  const void* data;
  int64_t size[3];
  int64_t stride[3];
} Matrices;

/* The kernel's arguments: out = beta * added + alpha * left @ right. */
typedef struct {
  Matrices out, added, left, right;
  float beta, alpha;
} Product;

/* On the chip */

static float* at(const Matrices* matrices, int64_t batch, int64_t row, int64_t column) {
  const int64_t* stride = matrices->stride;
  return (float*)flip(matrices->data) + (batch * stride[0]) + (row * stride[1]) + (column * stride[2]);
}

static void multiply(const void* arguments) {
  const Product* p = arguments;
  for (int64_t batch = 0; batch < p->out.size[0]; ++batch) {
    for (int64_t row = 0; row < p->out.size[1]; ++row) {
      for (int64_t column = 0; column < p->out.size[2]; ++column) {
        float sum = 0;
        for (int64_t inner = 0; inner < p->left.size[2]; ++inner) {
          sum += *at(&p->left, batch, row, inner) * *at(&p->right, batch, inner, column);
        }
        /* With a beta of 0, PyTorch ignores even a NaN in what is added. */
        const float added = p->beta == 0 ? 0 : p->beta * *at(&p->added, batch, row, column);
        *at(&p->out, batch, row, column) = added + (p->alpha * sum);
      }
    }
  }
}

/* On the host. The handles are valid only during the call, so the kernel gets copies of what they say. */

static bool describe(diopiConstTensorHandle_t tensor, Matrices* matrices) {
  diopiDtype_t dtype = diopi_dtype_float32;
  diopiSize_t size;
  diopiSize_t stride;
  diopiGetTensorDtype(tensor, &dtype);
  diopiGetTensorShape(tensor, &size);
  diopiGetTensorStride(tensor, &stride);
  diopiGetTensorDataConst(tensor, &matrices->data);
  for (int64_t dim = 0; dim < 3; ++dim) {
    const int64_t own = dim + size.len - 3;
    matrices->size[dim] = own < 0 ? 1 : size.data[own];
    matrices->stride[dim] = matrices->size[dim] == 1 ? 0 : stride.data[own];
  }
  return dtype == diopi_dtype_float32;
}

static float value_of(const diopiScalar_t* number) {
  return number->stype == diopi_dtype_int64 ? (float)number->ival : (float)number->fval;
}

static diopiError_t launch(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t added,
                           diopiConstTensorHandle_t left, diopiConstTensorHandle_t right, float beta, float alpha) {
  Product product = {.beta = beta, .alpha = alpha};
  if (!describe(out, &product.out) || !describe(left, &product.left) || !describe(right, &product.right) ||
      (added && !describe(added, &product.added))) {
    return diopiForceFallbackToCPU;
  }
  diopiStreamHandle_t stream = NULL;
  diopiGetStream(context, &stream);
  const ChipQueue* queue = stream;
  return queue && queue->launch(queue->stream, multiply, &product, sizeof(product)) == KEEL_OK ? diopiSuccess
                                                                                               : diopiErrorOccurred;
}

const char* diopiGetVendorName(void) { return "Example"; }

const char* diopiGetLastErrorString(void) { return "the kernel was not queued. Is KEEL_DRIVER the example driver?"; }

diopiError_t diopiMm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t a,
                     diopiConstTensorHandle_t b) {
  return launch(context, out, NULL, a, b, 0, 1);
}

diopiError_t diopiBmm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t a,
                      diopiConstTensorHandle_t b) {
  return launch(context, out, NULL, a, b, 0, 1);
}

diopiError_t diopiAddmm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                        diopiConstTensorHandle_t a, diopiConstTensorHandle_t b, const diopiScalar_t* beta,
                        const diopiScalar_t* alpha) {
  return launch(context, out, x, a, b, value_of(beta), value_of(alpha));
}
