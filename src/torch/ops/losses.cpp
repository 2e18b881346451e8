// Losses.

#include <ATen/ExpandUtils.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/_ctc_loss.h>
#include <ATen/ops/_ctc_loss_backward.h>
#include <ATen/ops/ones_like.h>

#include "core/refusal.h"
#include "core/torch_version.h"
#include "ops/family.h"
#include "ops/selection.h"

namespace keel::ops::losses {
namespace {

// The lengths decide the CTC loss's shapes, and are in the key only if they are plain numbers.
bool has_tensors_of_lengths(Values arguments) { return arguments[2].isTensor(); }

// The elementwise losses are in Loss.cpp, apart from binary cross entropy in cuda/Loss.cu. Most of them return a scalar
// in the storage that they had for all the elements.
c10::DimVector elements_of_loss(const Planner& planner) {
  return at::infer_size_dimvector(planner["self"].sizes(), planner["target"].sizes());
}

int64_t bytes_of_loss(const Planner& planner) {
  return c10::multiply_integers(elements_of_loss(planner)) *
         static_cast<int64_t>(c10::elementSize(planner.output().dtype));
}

template <void (*allocate)(Planner&)>
void if_reduced(Planner& planner) {
  if (planner.call()["reduction"].toInt() != at::Reduction::None) {
    allocate(planner);
  }
}

void squared_loss(Planner& planner) {
  planner.result(bytes_of_loss(planner));
  sum(planner, planner.empty(elements_of_loss(planner), planner.output().dtype));
}

void huber_loss(Planner& planner) {
  const Tensor losses = planner.empty(elements_of_loss(planner), planner.output().dtype);
  planner.result();
  sum(planner, losses);
}

void binary_cross_entropy(Planner& planner) {
  planner.result(bytes_of_loss(planner));
  const Tensor total = planner.empty({}, planner.output().dtype);
  sum(planner, Layout(planner.output().dtype, elements_of_loss(planner)).cpu_view(nullptr));
}

// These conditions are in cudnn/LossCTC.cpp. cuDNN's loss matters because deterministic mode allows it.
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

// cuDNN returns the gradient with the loss.
std::tuple<Tensor, Tensor> cudnn_ctc(const Tensor& log_probs, const Tensor& targets, IntArrayRef input_lengths,
                                     IntArrayRef target_lengths, int64_t blank, bool /*deterministic*/,
                                     bool zero_infinity) {
  const ChecksSuspended suspended;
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

// MIOpen is ROCm's library, so CUDA never uses it.
void decline(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  torch::jit::drop(*stack, handle.schema().arguments().size());
  stack->emplace_back(false);
}

// cuda/LossCTC.cu makes a second table like the forward pass's. For a large problem it adds the two at the blanks, and
// sums that in a copy.
void sum_paths_backward(Planner& planner) {
  const Tensor scores = planner["log_probs"];
  const Tensor table = planner.empty_like(planner["log_alpha"]);
  planner.results();
  if ((2 * scores.size(0)) + (24 * scores.size(1) / 10) + (2 * scores.size(2) / 10) > 450) {
    const Tensor blanks = table.slice(2, 0, std::nullopt, 2);
    const std::array sums{planner.empty_like(blanks), planner.empty_like(blanks)};
  }
}

at::Tensor scores_of_targets(const Layout& scores, const NamedArguments& arguments) {
  const int64_t classes = scores.sizes.size() > 1 ? 1 : 0;
  const at::Tensor targets = arguments["target"].toTensor().unsqueeze(classes);
  const at::Tensor is_counted = targets.ne(arguments["ignore_index"].toInt());
  return offsets_along(scores, classes, targets.mul(is_counted)).masked_select(is_counted);
}

}  // namespace

void define() {
  Define("mse_loss_backward").cost(one_pass<Pass::kVectorized>).traits(kMetaNeedsPlain);
  Define("nll_loss2d_forward")
      .traits(kMetaNeedsPlain | kAsserts)
      .selects(Selection::kReduces, scores_of_targets)
      .on(kCuda)
      .nondeterministic("nll_loss2d_forward_out_cuda_template",
                        [](const Call& call) { return call["reduction"].toInt() != at::Reduction::None; })
      .temporaries(contiguous_copies_of("self target"));
  Define("nll_loss2d_backward")
      .cost(one_pass<Pass::kVectorized>)
      .traits(kMetaNeedsPlain)
      .unread("self")
      .on(kCuda)
      .temporaries(contiguous_copies_of("self target"));
  Define("nll_loss_forward")
      .traits(kAsserts)
      .selects(Selection::kReduces, scores_of_targets)
      .on(kCuda)
      .temporaries(contiguous_copies_of("self target"));
  // cuda/MultiMarginLoss.cu reads all floating operands in one type.
  Define("multi_margin_loss")
      .traits(kAsserts)
      .on(kCuda)
      .check(check_one_type)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("multilabel_margin_loss_forward")
      .traits(kAsserts)
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  // Loss.cpp takes no CPU scalar for these operands.
  Define("binary_cross_entropy")
      .cost(one_pass<Pass::kRowReduction>)
      .traits(kAsserts)
      .on(kCuda)
      .check(no_cpu_scalars({"self", "target"}))
      .temporaries(if_reduced<binary_cross_entropy>);
  Define("nll_loss_backward")
      .cost(one_pass<Pass::kVectorized>)
      .unread("self")
      .on(kCuda)
      .temporaries(contiguous_copies_of("self target"));
  // cuda/LossCTC.cu uploads the lengths.
  Define("_ctc_loss")
      .traits(kReadsPart)
      .depends_on_values(has_tensors_of_lengths)
      .on(kCuda)
      .waits(CheckResult::kBefore)
      .on(kNpu)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  // cuda/LossCTC.cu uploads the lengths.
  Define("_ctc_loss_backward")
      .traits(kReadsPart)
      .on(kCuda)
      .nondeterministic("ctc_loss_backward_gpu")
      .temporaries(sum_paths_backward)
      .waits(CheckResult::kBefore)
      .on(kNpu)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  // Loss.cpp takes no CPU scalar for these operands.
  Define("mse_loss smooth_l1_loss")
      .cost(one_pass<Pass::kRowReduction>)
      .on(kCuda)
      .check(no_cpu_scalars({"self", "target"}))
      .temporaries(if_reduced<squared_loss>);
  Define("huber_loss").cost(one_pass<Pass::kRowReduction>).on(kCuda).temporaries(if_reduced<huber_loss>);
  Define("multi_margin_loss_backward multilabel_margin_loss_backward")
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_use_cudnn_ctc_loss").on(kCuda).kernel<use_cudnn_ctc>().kernel<use_cudnn_ctc_for_tensors>("Tensor");
  Define("_cudnn_ctc_loss").on(kCuda).kernel<cudnn_ctc>().kernel<cudnn_ctc_for_tensors>("Tensor");
  Define("_use_miopen_ctc_loss", release::kHasMiopenCtc).on(kCuda).kernel<decline>("default Tensor");
}

}  // namespace keel::ops::losses
