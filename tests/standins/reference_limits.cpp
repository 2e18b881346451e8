// These functions of the stand-in library end the process for what DIOPI's reference library, impl/torch, fails on or
// gets wrong. They count every other call, and decline it.

#include <keel/diopi_operators.h>

#include <atomic>

#include "chip.h"

namespace {

using In = diopiConstTensorHandle_t;
using Out = diopiTensorHandle_t;
using Context = diopiContextHandle_t;

std::atomic<int> g_calls;

diopiDtype_t type_of(In tensor) {
  diopiDtype_t dtype{};
  diopiGetTensorDtype(tensor, &dtype);
  return dtype;
}

diopiSize_t shape_of(In tensor) {
  diopiSize_t shape{};
  diopiGetTensorShape(tensor, &shape);
  return shape;
}

bool has_16_bits(In tensor) {
  return type_of(tensor) == diopi_dtype_float16 || type_of(tensor) == diopi_dtype_bfloat16;
}

diopiError_t decline_if(bool holds, const char* rule) {
  chip::require(holds, rule);
  ++g_calls;
  return diopiNoImplement;
}

}  // namespace

extern "C" int standin_calls() { return g_calls.exchange(0); }

diopiError_t diopiFlashAttention(Context /*context*/, Out /*out*/, Out /*lse*/, diopiGeneratorHandle_t /*generator*/,
                                 In query, In /*key*/, In /*value*/, In /*slopes*/, float /*dropout*/, float /*scale*/,
                                 bool /*causal*/, int32_t /*left*/, int32_t /*right*/) {
  return decline_if(has_16_bits(query) && shape_of(query).data[3] % 8 == 0, "heads have 16 bits, in multiples of 8");
}

diopiError_t diopiBatchNorm(Context /*context*/, Out /*out*/, Out mean, Out /*invstd*/, In x, In /*weight*/,
                            In /*bias*/, Out /*running_mean*/, Out /*running_var*/, bool /*training*/,
                            double /*momentum*/, double /*eps*/) {
  return decline_if(!has_16_bits(mean) && shape_of(mean).data[0] == shape_of(x).data[1],
                    "statistics are float32, one for each channel");
}

diopiError_t diopiLayerNormBackward(Context /*context*/, Out /*dx*/, Out /*dweight*/, Out /*dbias*/, In /*dout*/,
                                    In /*x*/, In /*weight*/, In /*bias*/, In mean, In /*invstd*/,
                                    diopiSize_t /*shape*/) {
  return decline_if(!has_16_bits(mean), "statistics are float32");
}

diopiError_t diopiScatterInp(Context /*context*/, Out /*x*/, int64_t /*dim*/, In /*source*/, In index,
                             const char* /*reduce*/) {
  return decline_if(shape_of(index).len > 0, "an index has dimensions");
}

diopiError_t diopiProd(Context /*context*/, Out out, In x, const int64_t* /*dim*/) {
  return decline_if(type_of(out) == type_of(x) || type_of(out) == diopi_dtype_int64, "a product keeps its type");
}

diopiError_t diopiLinearBackward(Context /*context*/, Out /*dx*/, Out /*dweight*/, Out /*dbias*/, In /*dout*/, In x,
                                 In /*weight*/) {
  return decline_if(shape_of(x).len > 1, "a linear layer's input has a batch");
}

diopiError_t diopiGroupNormBackward(Context /*context*/, Out dx, Out /*dweight*/, Out /*dbias*/, In /*dout*/, In /*x*/,
                                    In /*weight*/, In /*mean*/, In /*invstd*/, int64_t /*groups*/) {
  return decline_if(dx != nullptr, "the input's gradient is wanted");
}

diopiError_t diopiFlip(Context /*context*/, Out /*out*/, In x, diopiSize_t /*dims*/) {
  return decline_if(type_of(x) != diopi_dtype_complex32, "there is no complex32");
}
