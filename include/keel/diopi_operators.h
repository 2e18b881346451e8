/* The DIOPI operators that Keel's bundled library has, among them all that Keel routes to. A library may have any of
 * them. The caller allocates the outputs, and an optional tensor or an unwanted gradient is null. */
#ifndef KEEL_DIOPI_OPERATORS_H
#define KEEL_DIOPI_OPERATORS_H

#include <keel/diopi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* NOLINTBEGIN(modernize-*): this header is C. */
const char* diopiGetVendorName(void);
const char* diopiGetImplVersion(void);
const char* diopiGetLastErrorString(void);
/* NOLINTEND(modernize-*) */

/* Filling and copying */

diopiError_t diopiFill(diopiContextHandle_t context, diopiTensorHandle_t x, const diopiScalar_t* value);
diopiError_t diopiCopyInp(diopiContextHandle_t context, diopiConstTensorHandle_t from, diopiTensorHandle_t to);
diopiError_t diopiCastDtype(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x);
diopiError_t diopiCat(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t* tensors,
                      int64_t count, int64_t dim);
diopiError_t diopiArange(diopiContextHandle_t context, diopiTensorHandle_t out, const diopiScalar_t* start,
                         const diopiScalar_t* end, const diopiScalar_t* step);
diopiError_t diopiTril(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                       int64_t diagonal);
diopiError_t diopiMaskedFillScalar(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                                   diopiConstTensorHandle_t mask, const diopiScalar_t* value);

/* Elementwise */

diopiError_t diopiAdd(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                      diopiConstTensorHandle_t y, const diopiScalar_t* alpha);
diopiError_t diopiAddInp(diopiContextHandle_t context, diopiTensorHandle_t x, diopiConstTensorHandle_t y,
                         const diopiScalar_t* alpha);
diopiError_t diopiAddScalar(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                            const diopiScalar_t* y, const diopiScalar_t* alpha);
diopiError_t diopiSub(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                      diopiConstTensorHandle_t y, const diopiScalar_t* alpha);
diopiError_t diopiMul(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                      diopiConstTensorHandle_t y);
diopiError_t diopiMulScalar(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                            const diopiScalar_t* y);
diopiError_t diopiMulInpScalar(diopiContextHandle_t context, diopiTensorHandle_t x, const diopiScalar_t* y);
diopiError_t diopiDiv(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                      diopiConstTensorHandle_t y, diopiRoundMode_t rounding);
diopiError_t diopiDivScalar(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                            const diopiScalar_t* y, diopiRoundMode_t rounding);
diopiError_t diopiSqrt(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x);
diopiError_t diopiTanh(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x);
diopiError_t diopiRelu(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x);
diopiError_t diopiReluInp(diopiContextHandle_t context, diopiTensorHandle_t x);
diopiError_t diopiThresholdBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                                    diopiConstTensorHandle_t x, const diopiScalar_t* threshold);
diopiError_t diopiGelu(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                       const char* approximate);
diopiError_t diopiGeluBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                               diopiConstTensorHandle_t x, const char* approximate);
diopiError_t diopiAddcmulInp(diopiContextHandle_t context, diopiTensorHandle_t x, diopiConstTensorHandle_t a,
                             diopiConstTensorHandle_t b, const diopiScalar_t* value);
diopiError_t diopiAddcdivInp(diopiContextHandle_t context, diopiTensorHandle_t x, diopiConstTensorHandle_t a,
                             diopiConstTensorHandle_t b, const diopiScalar_t* value);
diopiError_t diopiLerpScalar(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                             diopiConstTensorHandle_t end, const diopiScalar_t* weight);

/* Reductions. No dimensions means all, and the rank of `out` says whether they are kept */

diopiError_t diopiSum(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                      diopiSize_t dims);
diopiError_t diopiMean(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                       diopiSize_t dims);
diopiError_t diopiArgmax(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                         const int64_t* dim, bool keepdim);

/* Matrices */

diopiError_t diopiMm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t a,
                     diopiConstTensorHandle_t b);
diopiError_t diopiBmm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t a,
                      diopiConstTensorHandle_t b);
diopiError_t diopiMatmul(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t a,
                         diopiConstTensorHandle_t b);
diopiError_t diopiAddmm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                        diopiConstTensorHandle_t a, diopiConstTensorHandle_t b, const diopiScalar_t* beta,
                        const diopiScalar_t* alpha);
diopiError_t diopiLinear(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                         diopiConstTensorHandle_t weight, diopiConstTensorHandle_t bias);
diopiError_t diopiLinearBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiTensorHandle_t dweight,
                                 diopiTensorHandle_t dbias, diopiConstTensorHandle_t dout, diopiConstTensorHandle_t x,
                                 diopiConstTensorHandle_t weight);

/* Layers */

diopiError_t diopiConvolution2d(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                                diopiConstTensorHandle_t weight, diopiConstTensorHandle_t bias, diopiSize_t stride,
                                diopiSize_t padding, diopiSize_t dilation, int64_t groups);
diopiError_t diopiConvolution2dBackward(diopiContextHandle_t context, diopiTensorHandle_t dx,
                                        diopiTensorHandle_t dweight, diopiTensorHandle_t dbias,
                                        diopiConstTensorHandle_t dout, diopiConstTensorHandle_t x,
                                        diopiConstTensorHandle_t weight, diopiSize_t* bias_sizes, diopiSize_t stride,
                                        diopiSize_t padding, diopiSize_t dilation, int64_t groups);
diopiError_t diopiBatchNorm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiTensorHandle_t mean,
                            diopiTensorHandle_t invstd, diopiConstTensorHandle_t x, diopiConstTensorHandle_t weight,
                            diopiConstTensorHandle_t bias, diopiTensorHandle_t running_mean,
                            diopiTensorHandle_t running_var, bool training, double momentum, double eps);
diopiError_t diopiBatchNormBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiTensorHandle_t dweight,
                                    diopiTensorHandle_t dbias, diopiConstTensorHandle_t dout,
                                    diopiConstTensorHandle_t x, diopiConstTensorHandle_t weight,
                                    diopiConstTensorHandle_t running_mean, diopiConstTensorHandle_t running_var,
                                    diopiConstTensorHandle_t mean, diopiConstTensorHandle_t invstd, bool training,
                                    double eps);
diopiError_t diopiLayerNorm(diopiContextHandle_t context, diopiTensorHandle_t out, diopiTensorHandle_t mean,
                            diopiTensorHandle_t invstd, diopiConstTensorHandle_t x, diopiConstTensorHandle_t weight,
                            diopiConstTensorHandle_t bias, diopiSize_t shape, double eps);
diopiError_t diopiLayerNormBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiTensorHandle_t dweight,
                                    diopiTensorHandle_t dbias, diopiConstTensorHandle_t dout,
                                    diopiConstTensorHandle_t x, diopiConstTensorHandle_t weight,
                                    diopiConstTensorHandle_t bias, diopiConstTensorHandle_t mean,
                                    diopiConstTensorHandle_t invstd, diopiSize_t shape);
diopiError_t diopiMaxPool2dWithIndices(diopiContextHandle_t context, diopiTensorHandle_t out,
                                       diopiTensorHandle_t indices, diopiConstTensorHandle_t x, diopiSize_t kernel,
                                       diopiSize_t stride, diopiSize_t padding, diopiSize_t dilation, bool ceil_mode);
diopiError_t diopiMaxPool2dBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                                    diopiConstTensorHandle_t x, diopiSize_t kernel, diopiSize_t stride,
                                    diopiSize_t padding, diopiSize_t dilation, bool ceil_mode,
                                    diopiConstTensorHandle_t indices);
diopiError_t diopiAdaptiveAvgPool2d(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                                    diopiSize_t size);
diopiError_t diopiAdaptiveAvgPool2dBackward(diopiContextHandle_t context, diopiTensorHandle_t dx,
                                            diopiConstTensorHandle_t dout, diopiConstTensorHandle_t x);
diopiError_t diopiEmbedding(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t weight,
                            diopiConstTensorHandle_t indices, int64_t padding_index, bool scale_by_frequency,
                            bool sparse);
diopiError_t diopiEmbeddingBackward(diopiContextHandle_t context, diopiTensorHandle_t dweight,
                                    diopiConstTensorHandle_t dout, diopiConstTensorHandle_t indices, int64_t rows,
                                    int64_t padding_index, bool scale_by_frequency, bool sparse);

/* Softmax and losses */

diopiError_t diopiSoftmax(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                          int64_t dim);
diopiError_t diopiLogSoftmax(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                             int64_t dim);
diopiError_t diopiSoftmaxBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                                  diopiConstTensorHandle_t out, int64_t dim);
diopiError_t diopiLogSoftmaxBackward(diopiContextHandle_t context, diopiTensorHandle_t dx,
                                     diopiConstTensorHandle_t dout, diopiConstTensorHandle_t out, int64_t dim);
diopiError_t diopiNLLLoss(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                          diopiConstTensorHandle_t target, diopiConstTensorHandle_t weight, diopiReduction_t reduction,
                          int64_t ignore_index);
diopiError_t diopiNLLLossBackward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                                  diopiConstTensorHandle_t x, diopiConstTensorHandle_t target,
                                  diopiConstTensorHandle_t weight, diopiReduction_t reduction, int64_t ignore_index);
diopiError_t diopiNLLLossV2(diopiContextHandle_t context, diopiTensorHandle_t out, diopiTensorHandle_t total_weight,
                            diopiConstTensorHandle_t x, diopiConstTensorHandle_t target,
                            diopiConstTensorHandle_t weight, diopiReduction_t reduction, int64_t ignore_index);
diopiError_t diopiNLLLossV2Backward(diopiContextHandle_t context, diopiTensorHandle_t dx, diopiConstTensorHandle_t dout,
                                    diopiConstTensorHandle_t x, diopiConstTensorHandle_t target,
                                    diopiConstTensorHandle_t weight, diopiConstTensorHandle_t total_weight,
                                    diopiReduction_t reduction, int64_t ignore_index);
diopiError_t diopiCrossEntropyLoss(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                                   diopiConstTensorHandle_t target, diopiConstTensorHandle_t weight,
                                   diopiReduction_t reduction, int64_t ignore_index, double smoothing);
diopiError_t diopiCrossEntropyLossBackward(diopiContextHandle_t context, diopiTensorHandle_t dx,
                                           diopiConstTensorHandle_t dout, diopiConstTensorHandle_t x,
                                           diopiConstTensorHandle_t target, diopiConstTensorHandle_t weight,
                                           diopiReduction_t reduction, int64_t ignore_index, double smoothing);

/* Random numbers */

diopiError_t diopiDropout(diopiContextHandle_t context, diopiTensorHandle_t out, diopiTensorHandle_t mask,
                          diopiConstTensorHandle_t x, double p, bool training, diopiGeneratorHandle_t generator);
diopiError_t diopiNormalInp(diopiContextHandle_t context, diopiTensorHandle_t x, double mean, double deviation,
                            diopiGeneratorHandle_t generator);
diopiError_t diopiUniformInp(diopiContextHandle_t context, diopiTensorHandle_t x, double from, double to,
                             diopiGeneratorHandle_t generator);

/* Optimizers */

diopiError_t diopiSgd(diopiContextHandle_t context, diopiTensorHandle_t parameter, diopiTensorHandle_t gradient,
                      diopiTensorHandle_t velocity, double lr, double momentum, double dampening, double decay,
                      bool nesterov);
diopiError_t diopiAdam(diopiContextHandle_t context, diopiTensorHandle_t parameter, diopiConstTensorHandle_t gradient,
                       diopiTensorHandle_t average, diopiTensorHandle_t square, diopiTensorHandle_t max_square,
                       float lr, float beta1, float beta2, float eps, float decay, int64_t step, bool amsgrad);
diopiError_t diopiAdamW(diopiContextHandle_t context, diopiTensorHandle_t parameter, diopiConstTensorHandle_t gradient,
                        diopiTensorHandle_t average, diopiTensorHandle_t square, diopiTensorHandle_t max_square,
                        float lr, float beta1, float beta2, float eps, float decay, int64_t step, bool amsgrad);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* KEEL_DIOPI_OPERATORS_H */
