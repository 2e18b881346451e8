// Batch norm, and SyncBatchNorm's steps.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>
#include <ATen/ops/var_mean.h>

#include "execute/cpu_kernel.h"
#include "ops/family.h"

namespace keel::ops::batch_norms {
namespace {

bool are_present(Values tensors) { return std::ranges::all_of(tensors, is_defined_tensor); }

Shapes batch_norm_shapes(Values arguments) {
  const DimVector x = shape_of(arguments[0]);
  const bool training = arguments[5].toBool();
  const bool tracks = are_present(arguments.slice(3, 2));
  if (x.size() < 2 || !have_shape(arguments.slice(1, 4), {x[1]}) ||
      (!tracks && (!training || is_defined_tensor(arguments[3]) || is_defined_tensor(arguments[4])))) {
    return {};
  }
  const DimVector saved{training ? x[1] : 0};
  return {x, saved, saved};
}

Shapes batch_norm_backward_shapes(Values arguments) {
  const DimVector x = shape_of(arguments[0]);
  if (x.size() < 2 || !have_shape(arguments[1], x) || !have_shape(arguments.slice(2, 5), {x[1]}) ||
      !arguments[7].toBool() || !are_present(arguments.slice(5, 2))) {
    return {};
  }
  return masked({x, DimVector{x[1]}, DimVector{x[1]}}, arguments[9]);
}

c10::DimVector all_but_channels(const Tensor& input) {
  TORCH_CHECK(input.dim() >= 2, "Expected an input of at least 2 dimensions, but got ", input.dim());
  c10::DimVector dims = dims_between(0, input.dim());
  dims.erase(dims.begin() + 1);
  return dims;
}

// Reshapes the values to broadcast over the input.
Tensor per_channel(const Tensor& values, const Tensor& input) {
  c10::DimVector sizes(input.dim() - 1, 1);
  sizes[0] = input.size(1);
  return values.reshape(sizes);
}

std::tuple<Tensor, Tensor> local_statistics(const Tensor& input, double eps) {
  const auto [variance, mean] = at::var_mean(widened(input), all_but_channels(input), /*unbiased=*/false);
  return {mean, (variance + eps).rsqrt_()};
}

Tensor normalize_channels(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                          const Tensor& mean, const Tensor& invstd, double /*eps*/) {
  const Tensor result =
      (widened(input) - per_channel(mean, input)).mul_(per_channel(times_weight(invstd, weight), input));
  return at::empty_like(input).copy_(is_given(bias) ? result.add_(per_channel(value_of(bias), input)) : result);
}

Tensor& normalize_out(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, const Tensor& mean,
                      const Tensor& invstd, double eps, Tensor& out) {
  out.resize_as_(input).copy_(normalize_channels(input, weight, bias, mean, invstd, eps));
  return out;
}

// `means` and `invstds` have a row for each rank.
std::tuple<Tensor, Tensor> gather_with_counts(const Tensor& /*input*/, const Tensor& means, const Tensor& invstds,
                                              const OptionalTensor& running_mean, const OptionalTensor& running_var,
                                              double momentum, double eps, const Tensor& counts) {
  const Tensor weights = counts.to(means.scalar_type()).reshape({-1, 1});
  const Tensor total = weights.sum();
  // A rank with no samples has no statistics either.
  const auto weighted_sum = [&](const Tensor& rows) { return (rows * weights).masked_fill_(weights == 0, 0).sum(0); };
  const Tensor mean = weighted_sum(means) / total;
  const Tensor squares = weighted_sum(invstds.pow(-2) - eps + (means - mean).square());
  const auto update = [&](const OptionalTensor& running, const Tensor& now) {
    if (is_given(running)) {
      value_of(running).copy_((widened(value_of(running)) * (1 - momentum)) + (now * momentum));
    }
  };
  update(running_mean, mean);
  update(running_var, squares / (total - 1));
  return {mean, ((squares / total) + eps).rsqrt_()};
}

std::tuple<Tensor, Tensor> gather_statistics(const Tensor& input, const Tensor& means, const Tensor& invstds,
                                             const OptionalTensor& running_mean, const OptionalTensor& running_var,
                                             double momentum, double eps, int64_t count) {
  return gather_with_counts(input, means, invstds, running_mean, running_var, momentum, eps,
                            at::full({means.size(0)}, count, means.options()));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> reduce_gradient(const Tensor& gradient, const Tensor& input,
                                                           const Tensor& mean, const Tensor& invstd,
                                                           const OptionalTensor& weight, bool for_input,
                                                           bool for_weight, bool for_bias) {
  const c10::DimVector dims = all_but_channels(input);
  const Tensor sum = widened(gradient).sum(dims);
  const Tensor moment = (widened(input) - per_channel(mean, input)).mul_(gradient).sum(dims);
  const c10::ScalarType type = (is_given(weight) ? value_of(weight) : sum).scalar_type();
  return {for_input ? sum : Tensor(), for_input ? moment : Tensor(), for_weight ? (moment * invstd).to(type) : Tensor(),
          for_bias ? sum.to(type, /*non_blocking=*/false, /*copy=*/true) : Tensor()};
}

Tensor input_gradient(const Tensor& gradient, const Tensor& input, const Tensor& mean, const Tensor& invstd,
                      const OptionalTensor& weight, const Tensor& sum, const Tensor& moment, const Tensor& counts) {
  const Tensor total = counts.sum();
  const Tensor along =
      (widened(input) - per_channel(mean, input)).mul_(per_channel(invstd.square() * moment / total, input));
  const Tensor centred = (widened(gradient) - per_channel(sum / total, input)).sub_(along);
  return at::empty_like(input).copy_(centred.mul_(per_channel(times_weight(invstd, weight), input)));
}

// CUDA's batch norm takes its running statistics in any floating type.
template <size_t weight>
bool has_other_statistics(Values arguments) {
  const auto type_of = [&](size_t index) { return arguments[index].toTensor().scalar_type(); };
  return is_defined_tensor(arguments[weight]) && is_defined_tensor(arguments[3]) && is_defined_tensor(arguments[4]) &&
         type_of(3) != type_of(weight);
}

void convert_statistics(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const std::array kept{(*stack)[3].toTensor(), (*stack)[4].toTensor()};
  const ScalarType type = (*stack)[1].toTensor().scalar_type();
  const std::array converted{kept[0].to(type), kept[1].to(type)};
  std::ranges::copy(converted, stack->begin() + 3);
  const bool trains = (*stack)[5].toBool();
  (CpuKernel(handle))(*stack);
  for (size_t index = 0; trains && index < kept.size(); ++index) {
    kept.at(index).copy_(converted.at(index));
  }
}

void batch_norm_gradients(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  for (const size_t index : {3, 4}) {
    (*stack)[index] = (*stack)[index].toTensor().to((*stack)[2].toTensor().scalar_type());
  }
  (CpuKernel(handle))(*stack);
}

// Normalization.cpp gives cuDNN a contiguous or channels-last copy. PyTorch's own kernel keeps any strides.
void normalize(Planner& planner) {
  const Tensor input = planner["input"];
  const Tensor weight = planner["weight"];
  const bool is_cudnns = planner.call().state().cudnn != 0 && input.dim() > 2 && weight.defined() &&
                         planner["bias"].defined() && input.scalar_type() != c10::kBFloat16 && weight.itemsize() > 2;
  if (is_cudnns) {
    contiguous_copies_of("input", "input")(planner);
    return;
  }
  planner.lay_out(0, at::infer_dense_strides(input.sizes(), input.strides()));
  planner.results();
  if (planner.call()["training"].toBool() && !input.is_contiguous(input.suggest_memory_format())) {
    const Tensor wide = planner.to(input, math_type(input));
    reduce(planner, wide, all_but_channels(input), finding_variance(wide.scalar_type()));
  }
}

// With channels first, a block takes a channel in training, and one image's plane otherwise.
template <Pass::Kind kind>
void channels_cost(CostPlanner& planner) {
  const Tensor input = planner["input"];
  const c10::IValue& training = planner.call()["training"];
  const bool only_scales = kind == Pass::kBatchNormEval || (training.isBool() && !training.toBool());
  const bool has_channels_last = input.dim() == 2 || is_channels_last(input);
  Pass pass =
      planner.pass(static_cast<Pass::Kind>((only_scales ? Pass::kBatchNormEval : kind) + (has_channels_last ? 1 : 0)));
  pass.rows = has_channels_last ? 0 : real(input.size(1) * (only_scales ? input.size(0) : 1));
  planner.add(pass);
}

}  // namespace

void define() {
  Define("native_batch_norm")
      .cost(channels_cost<Pass::kBatchNorm>)
      .traits(kFreeNumbers | kStatistics | kMetaAsksDevice | kMetaNeedsPlain)
      .shapes(batch_norm_shapes)
      .on(kCuda)
      .temporaries(normalize)
      .on_chips()
      .substitute<normalize_in_float<0, false>>(has_half_input<0>, "default")
      .substitute<convert_statistics>(has_other_statistics<1>);
  Define("_native_batch_norm_legit")
      .cost(channels_cost<Pass::kBatchNorm>)
      .traits(kStatistics | kMetaAsksDevice | kMetaNeedsPlain)
      .on_chips()
      .substitute<normalize_in_float<0, false>>(has_half_input<0>, "default no_stats")
      .substitute<convert_statistics>(has_other_statistics<1>, "default");
  Define("batch_norm_gather_stats").traits(kStatistics).on(kCuda).substitute<gather_statistics>(nullptr, "default");
  Define("batch_norm_gather_stats_with_counts")
      .traits(kStatistics)
      .on_chips()
      .substitute<gather_with_counts>(nullptr, "default");
  Define("_batch_norm_with_update").cost(channels_cost<Pass::kBatchNorm>).traits(kMetaAsksDevice | kMetaNeedsPlain);
  Define("native_batch_norm_backward")
      .cost(channels_cost<Pass::kBatchNormBackward>)
      .traits(kMetaNeedsPlain)
      .shapes(batch_norm_backward_shapes)
      .on(kCuda)
      .temporaries(contiguous_copies_of("grad_out input", "input"))
      .on_chips()
      .substitute<normalize_in_float<1, true>>(has_half_input<1>, "default")
      .substitute<batch_norm_gradients>(has_other_statistics<2>);
  Define("batch_norm_backward").cost(channels_cost<Pass::kBatchNormBackward>).traits(kMetaNeedsPlain);
  Define("batch_norm_stats")
      .cost(channels_cost<Pass::kBatchNormEval>)
      .on_chips()
      .substitute<local_statistics>(nullptr, "default");
  Define("batch_norm_elemt")
      .cost(channels_cost<Pass::kBatchNormEval>)
      .on_chips()
      .substitute<normalize_channels>(nullptr, "default")
      .substitute<normalize_out>(nullptr, "out");
  Define("batch_norm_backward_reduce")
      .cost(channels_cost<Pass::kBatchNormEval>)
      .on_chips()
      .substitute<reduce_gradient>(nullptr, "default");
  Define("batch_norm_backward_elemt")
      .cost(channels_cost<Pass::kBatchNormEval>)
      .on_chips()
      .substitute<input_gradient>(nullptr, "default");
}

}  // namespace keel::ops::batch_norms
