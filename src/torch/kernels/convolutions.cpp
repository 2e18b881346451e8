// Convolutions. ATen has no real out form for them, so results are copied.

#include "bridge.h"

using namespace keel::kernels;

namespace {

struct Geometry {
  Sizes stride;
  Sizes padding;
  Sizes dilation;
  int64_t groups;
  const Sizes* extra = nullptr;  // Only a transposed convolution has this padding of the output.

  c10::DimVector extra_or_zeros(const Bridge& t) const {
    return extra != nullptr ? c10::DimVector(t(*extra)) : c10::DimVector(stride.len, 0);
  }
};

diopiError_t convolve(Out out, In x, In weight, In bias, const Geometry& g) {
  return bridged([&](Bridge& t) {
    store(t(out), at::native::convolution(t(x), t(weight), t.optional(bias), t(g.stride), t(g.padding), t(g.dilation),
                                          g.extra != nullptr, g.extra_or_zeros(t), g.groups));
  });
}

diopiError_t convolve_backward(std::array<Out, 3> gradients, In dout, In x, In weight, const Sizes* bias_sizes,
                               const Geometry& g) {
  return bridged([&](Bridge& t) {
    const auto sizes = bias_sizes != nullptr ? at::OptionalIntArrayRef(t(*bias_sizes)) : std::nullopt;
    store_three(
        t, gradients,
        at::native::convolution_backward(t(dout), t(x), t(weight), sizes, t(g.stride), t(g.padding), t(g.dilation),
                                         g.extra != nullptr, g.extra_or_zeros(t), g.groups,
                                         {gradients[0] != nullptr, gradients[1] != nullptr, gradients[2] != nullptr}));
  });
}

}  // namespace

diopiError_t diopiConvolution2d(Context /*context*/, Out out, In x, In weight, In bias, Sizes stride, Sizes padding,
                                Sizes dilation, int64_t groups) {
  return convolve(out, x, weight, bias, {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
}

diopiError_t diopiConvolution2dBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                        Sizes* bias_sizes, Sizes stride, Sizes padding, Sizes dilation,
                                        int64_t groups) {
  return convolve_backward({dx, dweight, dbias}, dout, x, weight, bias_sizes,
                           {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
}

diopiError_t diopiConvTranspose2d(Context /*context*/, Out out, In x, In weight, In bias, Sizes stride, Sizes padding,
                                  Sizes extra, int64_t groups, Sizes dilation) {
  return convolve(out, x, weight, bias,
                  {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups, .extra = &extra});
}

diopiError_t diopiConvTranspose2dBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                          Sizes* bias_sizes, Sizes stride, Sizes padding, Sizes dilation, Sizes extra,
                                          int64_t groups) {
  return convolve_backward(
      {dx, dweight, dbias}, dout, x, weight, bias_sizes,
      {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups, .extra = &extra});
}

diopiError_t diopiConvolution3d(Context context, Out out, In x, In weight, In bias, Sizes stride, Sizes padding,
                                Sizes dilation, int64_t groups) {
  return diopiConvolution2d(context, out, x, weight, bias, stride, padding, dilation, groups);
}

diopiError_t diopiConvolution3dBackward(Context context, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                        Sizes* bias_sizes, Sizes stride, Sizes padding, Sizes dilation,
                                        int64_t groups) {
  return diopiConvolution2dBackward(context, dx, dweight, dbias, dout, x, weight, bias_sizes, stride, padding, dilation,
                                    groups);
}

diopiError_t diopiConvTranspose3d(Context context, Out out, In x, In weight, In bias, Sizes stride, Sizes padding,
                                  Sizes extra, int64_t groups, Sizes dilation) {
  return diopiConvTranspose2d(context, out, x, weight, bias, stride, padding, extra, groups, dilation);
}

diopiError_t diopiConvTranspose3dBackward(Context context, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                          Sizes* bias_sizes, Sizes stride, Sizes padding, Sizes dilation, Sizes extra,
                                          int64_t groups) {
  return diopiConvTranspose2dBackward(context, dx, dweight, dbias, dout, x, weight, bias_sizes, stride, padding,
                                      dilation, extra, groups);
}
