// Convolutions. cuDNN's code is closed, so its workspaces are estimates.

#include <ATen/ops/convolution.h>
#include <c10/util/accumulate.h>

#include <numeric>

#include "ops/family.h"

namespace keel::ops::convolutions {
namespace {

// `options` are the stride, padding, dilation, transposed, output padding and groups.
std::optional<DimVector> convolved(const DimVector& x, const DimVector& weight, Values options) {
  const DimVector stride = options[0].toDimVector();
  const DimVector padding = options[1].toDimVector();
  const DimVector dilation = options[2].toDimVector();
  const int64_t groups = options[5].toInt();
  if (x.size() != 4 || weight.size() != 4 || stride.size() != 2 || padding.size() != 2 || dilation.size() != 2 ||
      options[3].toBool() || options[4].toDimVector() != DimVector{0, 0} || groups < 1 || groups > x[1] ||
      weight[0] % groups != 0 || weight[1] * groups != x[1]) {
    return std::nullopt;
  }
  DimVector out{x[0], weight[0]};
  for (size_t dim = 0; dim < 2; ++dim) {
    if (stride[dim] < 1 || dilation[dim] < 1 || padding[dim] < 0 || std::max(padding[dim], dilation[dim]) > INT16_MAX) {
      return std::nullopt;
    }
    const int64_t room = x[dim + 2] + (2 * padding[dim]) - (dilation[dim] * (weight[dim + 2] - 1)) - 1;
    if (room < 0) {
      return std::nullopt;
    }
    out.push_back((room / stride[dim]) + 1);
  }
  return out;
}

Shapes convolution_shapes(Values arguments) {
  const DimVector weight = shape_of(arguments[1]);
  const auto out = convolved(shape_of(arguments[0]), weight, arguments.slice(3));
  return out && have_shape(arguments[1], weight) && have_shape(arguments[2], {weight[0]}) ? Shapes{out} : Shapes();
}

Shapes convolution_backward_shapes(Values arguments) {
  const DimVector x = shape_of(arguments[1]);
  const DimVector weight = shape_of(arguments[2]);
  const Values mask = arguments[10].toListRef();
  // Asked for the bias's gradient alone, the CPU returns the weight's too.
  if (convolved(x, weight, arguments.slice(4)) != shape_of(arguments[0]) || !have_shape(arguments[1], x) ||
      !have_shape(arguments[2], weight) || (mask[2].toBool() && (!mask[1].toBool() || arguments[3].isNone()))) {
    return {};
  }
  return masked({x, weight, DimVector{weight[0]}}, arguments[10]);
}

// Convolution.cpp
void check_convolution(const Call& call) {
  const auto name_of = [](const at::Tensor& tensor) {
    return c10::str("torch.", tensor.is_cpu() ? "" : "cuda.", tensor.scalar_type(), "Tensor");
  };
  const at::Tensor& input = first_of(call);
  const at::Tensor bias = tensor_of(call, "bias");
  TORCH_CHECK(!bias.defined() || bias.dtype() == input.dtype(), "Input type (", input.dtype(), ") and bias type (",
              bias.dtype(), ") should be the same");
  for (const char* parameter : {"weight", "bias"}) {
    const at::Tensor other = tensor_of(call, parameter);
    TORCH_CHECK(!other.defined() || name_of(other) == name_of(input), "Input type (", name_of(input), ") and ",
                parameter, " type (", name_of(other), ") should be the same");
  }
  const ScalarType type = input.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(input.numel() == 0 || (is_inexact(type) && !c10::isFloat8Type(type)),
                              "getCudnnDataTypeFromScalarType() not supported for ", type,
                              ". Without cuDNN: \"slow_conv2d_cuda\" not implemented for '", type, "'");
}

at::MemoryFormat format_for(const Call& call) {
  return convolution_format(tensor_of(call, "input"), tensor_of(call, "weight"));
}

at::MemoryFormat format_of(const Planner& planner) { return format_for(planner.call()); }

// Tensor cores want channels last and in whole vectors, and the measured sizes are those of such copies: of the input
// and the filters, and in half precision or from capability 9.0 on of the output too.
void estimate_workspace(Planner& planner, const Layout& output) {
  constexpr int64_t kVectorBytes = 16;
  const Tensor input = planner["input"];
  const Tensor weight = planner["weight"];
  const bool is_half = input.element_size() == 2;
  const bool is_depthwise = weight.size(1) == 1 && planner.call()["groups"].toInt() > 1;
  const bool uses_tf32 = input.scalar_type() == c10::kFloat && planner.call().state().tf32_convolutions != 0;
  if ((!is_half && !uses_tf32) || is_depthwise || input.numel() == 0 || output.span == 0) {
    return;
  }
  const bool is_product =
      weight.numel() == weight.size(0) * weight.size(1) && input.sizes().slice(2) == IntArrayRef(output.sizes).slice(2);
  const bool transposes = !is_product && format_of(planner) == at::MemoryFormat::Contiguous;
  const auto copy_of = [&](IntArrayRef sizes) {
    const int64_t row = sizes[1] * input.element_size();
    const bool is_copied = transposes || (!is_product && row % kVectorBytes != 0);
    return is_copied ? c10::multiply_integers(sizes) / sizes[1] * ceil_div(row, kVectorBytes) * kVectorBytes : 0;
  };
  const int64_t of_output = is_half || gpu().capability >= 90 ? copy_of(output.sizes) : 0;
  if (const int64_t bytes = copy_of(input.sizes()) + of_output; bytes != 0) {
    planner.estimate(bytes + bytes_in(weight));
  }
}

void allocate_forward(Planner& planner) {
  const std::array operands{planner.contiguous(planner["input"], format_of(planner)),
                            planner.contiguous(planner["weight"], format_of(planner))};
  planner.results();
  estimate_workspace(planner, planner.output());
}

void allocate_backward(Planner& planner) {
  const Tensor gradient = planner["grad_output"];
  const auto wanted = planner.call()["output_mask"].toBoolList();
  {
    const std::array operands{planner.contiguous(planner["input"], format_of(planner)),
                              planner.contiguous(gradient, format_of(planner)),
                              planner.contiguous(planner["weight"], format_of(planner))};
    for (const size_t index : {0, 1}) {
      if (wanted[index]) {
        planner.result();
        estimate_workspace(planner, Layout(gradient));
      }
    }
  }
  if (wanted[2]) {
    c10::DimVector dims(gradient.dim() - 1);
    std::iota(dims.begin() + 1, dims.end(), 2);
    planner.results();
    sum(planner, gradient, dims);
  }
}

Tensor convolve(const Tensor& self, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return at::convolution(self, weight, bias, stride, padding, dilation, false, std::vector<int64_t>(stride.size()),
                         groups);
}

Tensor cudnn_convolution(const Tensor& self, const Tensor& weight, IntArrayRef padding, IntArrayRef stride,
                         IntArrayRef dilation, int64_t groups, bool /*benchmark*/, bool /*deterministic*/,
                         bool /*tf32*/) {
  return convolve(self, weight, {}, stride, padding, dilation, groups);
}

Tensor transposed_convolution(const Tensor& self, const Tensor& weight, IntArrayRef padding, IntArrayRef output_padding,
                              IntArrayRef stride, IntArrayRef dilation, int64_t groups, bool /*benchmark*/,
                              bool /*deterministic*/, bool /*tf32*/) {
  return at::convolution(self, weight, {}, stride, padding, dilation, true, output_padding, groups);
}

Tensor convolution_relu(const Tensor& self, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                        IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return convolve(self, weight, bias, stride, padding, dilation, groups).relu_();
}

Tensor convolution_add_relu(const Tensor& self, const Tensor& weight, const Tensor& addend,
                            const std::optional<at::Scalar>& alpha, const OptionalTensor& bias, IntArrayRef stride,
                            IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return convolve(self, weight, bias, stride, padding, dilation, groups).add_(addend, alpha.value_or(1)).relu_();
}

Tensor depthwise_convolution(const Tensor& self, const Tensor& weight, IntArrayRef /*kernel_size*/,
                             const OptionalTensor& bias, IntArrayRef stride, IntArrayRef padding,
                             IntArrayRef dilation) {
  return convolve(self, weight, bias, stride, padding, dilation, self.size(1));
}

// A transposed convolution is the gradient of a plain one from its output to its input.
void add_convolution(CostPlanner& planner, const Layout& output, clock::Convolution::Direction direction) {
  using enum clock::Convolution::Direction;
  const Tensor weight = planner["weight"];
  const Layout input(planner["input"]);
  const bool is_transposed = planner.call()["transposed"].toBool();
  const Layout& from = is_transposed ? output : input;
  const Layout& to = is_transposed ? input : output;
  const auto beyond_channels = [](IntArrayRef sizes) { return real(c10::multiply_integers(sizes.slice(2))); };
  if (input.span == 0 || output.span == 0) {
    return;
  }
  planner.add(clock::Convolution{
      .precision = CostPlanner::precision_of(input.dtype, planner.call().state().tf32_convolutions != 0),
      .direction = is_transposed ? std::array{kToInput, kForward, kToWeight}[direction] : direction,
      .is_channels_last = format_for(planner.call()) != at::MemoryFormat::Contiguous,
      .batch = real(from.sizes[0]),
      .groups = real(planner.call()["groups"].toInt()),
      .in_channels = real(from.sizes[1]),
      .out_channels = real(to.sizes[1]),
      .in_pixels = beyond_channels(from.sizes),
      .out_pixels = beyond_channels(to.sizes),
      .taps = beyond_channels(weight.sizes())});
}

// Only PyTorch's own depthwise kernel adds the bias itself.
void forward_cost(CostPlanner& planner) {
  const Layout& output = planner.output();
  add_convolution(planner, output, clock::Convolution::kForward);
  const bool is_native = planner["weight"].size(1) == 1 && planner.call()["groups"].toInt() > 1 &&
                         format_for(planner.call()) == at::MemoryFormat::Contiguous;
  if (planner["bias"].defined() && !is_native) {
    c10::DimVector sizes(output.sizes.size() - 1, 1);
    sizes[0] = output.sizes[1];
    planner.add_pointwise(output, {{output, Layout(output.dtype, sizes)}});
  }
}

void backward_cost(CostPlanner& planner) {
  const Layout gradient(planner["grad_output"]);
  const auto wanted = planner.call()["output_mask"].toBoolList();
  if (wanted[0]) {
    add_convolution(planner, gradient, clock::Convolution::kToInput);
  }
  if (wanted[1]) {
    add_convolution(planner, gradient, clock::Convolution::kToWeight);
  }
  if (wanted[2]) {
    planner.add(Pass{.kind = is_channels_last(planner["grad_output"]) ? Pass::kColumnReduction : Pass::kRowReduction,
                     .bytes = size_in_bytes(gradient),
                     .elements = elements_in(gradient)});
  }
}

}  // namespace

void define() {
  Define("convolution")
      .cost(forward_cost)
      .traits(kMetaAsksDevice | kRunsWhole | kMultiplies | kSpins)
      .shapes(convolution_shapes)
      .on(kCuda)
      .rounds(convolution_in_tf32())
      .check(check_convolution)
      .lays_images_out(format_for)
      .temporaries(allocate_forward);
  Define("_convolution")
      .cost(forward_cost)
      .traits(kMetaAsksDevice | kRunsWhole | kMultiplies | kSpins)
      .on(kCuda)
      .rounds(convolution_in_tf32())
      .check(check_convolution)
      .lays_images_out(format_for)
      .temporaries(allocate_forward);
  Define("convolution_backward")
      .cost(backward_cost)
      .traits(kMetaAsksDevice | kRunsWhole | kMultiplies | kSpins)
      .shapes(convolution_backward_shapes)
      .on(kCuda)
      .rounds(convolution_in_tf32())
      .lays_images_out(format_for)
      .temporaries(allocate_backward);
  Define("cudnn_convolution").on(kCuda).kernel<cudnn_convolution>();
  Define("cudnn_convolution_transpose").on(kCuda).kernel<transposed_convolution>();
  Define("cudnn_convolution_relu").on(kCuda).kernel<convolution_relu>();
  Define("cudnn_convolution_add_relu").on(kCuda).kernel<convolution_add_relu>();
  Define("_conv_depthwise2d conv_depthwise3d").on(kCuda).kernel<depthwise_convolution>();
}

}  // namespace keel::ops::convolutions
