// CUDA's operators that are a few others.

#include <ATen/TensorOperators.h>
#include <ATen/ops/_chunk_cat_native.h>
#include <ATen/ops/_ctc_loss.h>
#include <ATen/ops/_ctc_loss_backward.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

#include "allocators/device_allocator.h"
#include "aten/registration.h"
#include "core/breach.h"
#include "core/profile.h"
#include "cuda/registration.h"

namespace keel::cuda {
namespace {

using at::IntArrayRef;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

Tensor masked_scale(const Tensor& self, const Tensor& mask, double scale) { return (self * mask).mul_(scale); }

std::tuple<Tensor, Tensor> fused_dropout(const Tensor& self, double keep, std::optional<at::Generator> generator) {
  const Tensor mask = at::empty_like(self, c10::kByte).bernoulli_(keep, std::move(generator));
  return {masked_scale(self, mask, 1 / keep), mask};
}

Tensor convolve(const Tensor& self, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return at::convolution(self, weight, bias, stride, padding, dilation, false, std::vector<int64_t>(stride.size()),
                         groups);
}

Tensor convolution(const Tensor& self, const Tensor& weight, IntArrayRef padding, IntArrayRef stride,
                   IntArrayRef dilation, int64_t groups, bool /*benchmark*/, bool /*deterministic*/, bool /*tf32*/) {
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

// The conditions in cudnn/LossCTC.cpp. cuDNN's loss matters because deterministic mode allows it.
bool use_cudnn_ctc(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                   IntArrayRef target_lengths, int64_t blank) {
  constexpr int64_t kLongestTarget = 255;
  return at::globalContext().userEnabledCuDNN() && blank == 0 && log_probs.dim() == 3 &&
         log_probs.scalar_type() == c10::kFloat && targets.dim() == 1 && targets.scalar_type() == c10::kInt &&
         targets.is_cpu() &&
         std::ranges::all_of(input_lengths, [&](int64_t length) { return length == log_probs.size(0); }) &&
         std::ranges::all_of(target_lengths,
                             [&](int64_t length) { return length <= std::min(kLongestTarget, log_probs.size(0)); });
}

// It returns the gradient with the loss.
std::tuple<Tensor, Tensor> cudnn_ctc(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                                     IntArrayRef target_lengths, int64_t blank, bool /*deterministic*/,
                                     bool zero_infinity) {
  const Unruled unruled;
  const Tensor labels = targets.to(log_probs.device(), c10::kLong, /*non_blocking=*/true);
  const auto [loss, alphas] = at::_ctc_loss(log_probs, labels, input_lengths, target_lengths, blank, zero_infinity);
  return {loss, at::_ctc_loss_backward(at::ones_like(loss), log_probs, labels, input_lengths, target_lengths, loss,
                                       alphas, blank, zero_infinity)};
}

// Lengths may also be tensors, and then int32 ones.
std::vector<int64_t> lengths_in(const Tensor& lengths) {
  const Tensor numbers = lengths.to(c10::kCPU, c10::kLong).contiguous();
  return {numbers.const_data_ptr<int64_t>(), numbers.const_data_ptr<int64_t>() + numbers.numel()};
}

bool use_cudnn_ctc_for_tensors(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                               const Tensor& target_lengths, int64_t blank) {
  // PyTorch turns lengths on the CPU into numbers, and asks again.
  return !target_lengths.is_cpu() && targets.scalar_type() == c10::kInt && input_lengths.scalar_type() == c10::kInt &&
         target_lengths.scalar_type() == c10::kInt &&
         use_cudnn_ctc(log_probs, targets.cpu(), lengths_in(input_lengths), lengths_in(target_lengths), blank);
}

std::tuple<Tensor, Tensor> cudnn_ctc_for_tensors(const Tensor& log_probs, const Tensor& targets,
                                                 const Tensor& input_lengths, const Tensor& target_lengths,
                                                 int64_t blank, bool deterministic, bool zero_infinity) {
  return cudnn_ctc(log_probs, targets, lengths_in(input_lengths), lengths_in(target_lengths), blank, deterministic,
                   zero_infinity);
}

// FSDP lays its gradients out with this. PyTorch's composite would pad a copy of each, where CUDA's kernel makes none.
Tensor& chunk_and_join(at::TensorList tensors, int64_t dim, int64_t chunks, Tensor& out) {
  const auto is_plain = [](const Tensor& each) { return each.dim() > 0 && each.numel() > 0 && each.is_contiguous(); };
  const auto width_of = [&](const Tensor& each) {
    return (each.size(0) + chunks - 1) / chunks * (each.numel() / each.size(0));
  };
  if (dim != 0 || chunks < 1 || tensors.empty() || !std::ranges::all_of(tensors, is_plain) ||
      out.sizes() != IntArrayRef{chunks, std::transform_reduce(tensors.begin(), tensors.end(), int64_t{0}, std::plus(),
                                                               width_of)}) {
    return at::native::_chunk_cat_out(tensors, dim, chunks, out);
  }
  int64_t column = 0;
  for (const Tensor& tensor : tensors) {
    const int64_t width = width_of(tensor);
    const int64_t whole = tensor.numel() / width;
    const Tensor place = out.narrow(1, std::exchange(column, column + width), width);
    const Tensor rest = tensor.view(-1).slice(0, whole * width);
    place.narrow(0, 0, whole).copy_(tensor.view(-1).narrow(0, 0, whole * width).view({whole, width}));
    if (whole < chunks) {
      place.slice(0, whole).zero_().select(0, 0).narrow(0, 0, rest.numel()).copy_(rest);
    }
  }
  return out;
}

// MIOpen is ROCm's.
void decline(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  torch::jit::drop(*stack, handle.schema().arguments().size());
  stack->emplace_back(false);
}

// Compiled graphs call this for UntypedStorage.resize_().
void resize_storage_bytes(const c10::OperatorHandle& /*handle*/, torch::jit::Stack* stack) {
  const int64_t bytes = torch::jit::pop(*stack).toInt();
  resize_storage(torch::jit::pop(*stack).toTensor().storage(), bytes);
}

}  // namespace

void register_composite_operators(torch::Library& aten) {
  aten.impl("_chunk_cat.out", TORCH_FN(chunk_and_join));
  aten.impl("_masked_scale", TORCH_FN(masked_scale));
  aten.impl("_fused_dropout", TORCH_FN(fused_dropout));
  aten.impl("cudnn_convolution", TORCH_FN(convolution));
  aten.impl("cudnn_convolution_transpose", TORCH_FN(transposed_convolution));
  aten.impl("cudnn_convolution_relu", TORCH_FN(convolution_relu));
  aten.impl("cudnn_convolution_add_relu", TORCH_FN(convolution_add_relu));
  aten.impl("_conv_depthwise2d", TORCH_FN(depthwise_convolution));
  aten.impl("conv_depthwise3d", TORCH_FN(depthwise_convolution));
  aten.impl("_use_cudnn_ctc_loss", TORCH_FN(use_cudnn_ctc));
  aten.impl("_use_cudnn_ctc_loss.Tensor", TORCH_FN(use_cudnn_ctc_for_tensors));
  aten.impl("_cudnn_ctc_loss", TORCH_FN(cudnn_ctc));
  aten.impl("_cudnn_ctc_loss.Tensor", TORCH_FN(cudnn_ctc_for_tensors));
  for (const char* name : {"_use_miopen_ctc_loss", "_use_miopen_ctc_loss.Tensor"}) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<decline>());
  }
  new_library("inductor", profile().dense)
      .impl("resize_storage_bytes_", torch::CppFunction::makeFromBoxedFunction<resize_storage_bytes>());
}

}  // namespace keel::cuda
