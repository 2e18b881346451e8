// Normalisation and attention. Where ATen has no real out form, the result is copied.

#include <ATen/OpMathType.h>

#include "bridge.h"

using namespace keel::kernels;

diopiError_t diopiBatchNorm(Context /*context*/, Out out, Out mean, Out invstd, In x, In weight, In bias,
                            Out running_mean, Out running_var, bool training, double momentum, double eps) {
  return bridged([&](Bridge& t) {
    const auto [result, means, inverses] =
        at::cpu::native_batch_norm(t(x), t.optional(weight), t.optional(bias), t.optional(running_mean),
                                   t.optional(running_var), training, momentum, eps);
    store(t(out), result);
    if (training) {
      store(t(mean), means);
      store(t(invstd), inverses);
    }
  });
}

diopiError_t diopiBatchNormBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                    In running_mean, In running_var, In mean, In invstd, bool training, double eps) {
  return bridged([&](Bridge& t) {
    // A caller may keep float32 statistics for 16-bit parameters, and ATen wants one type for both.
    const auto wide = [&](In tensor) -> std::optional<at::Tensor> {
      const std::optional<at::Tensor>& given = t.optional(tensor);
      return given ? std::optional(given->to(at::toOpMathType(given->scalar_type()))) : std::nullopt;
    };
    store_three(t, {dx, dweight, dbias},
                at::cpu::native_batch_norm_backward(t(dout), t(x), wide(weight), wide(running_mean), wide(running_var),
                                                    wide(mean), wide(invstd), training, eps,
                                                    {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

diopiError_t diopiLayerNorm(Context /*context*/, Out out, Out mean, Out invstd, In x, In weight, In bias, Sizes shape,
                            double eps) {
  return bridged([&](Bridge& t) {
    store_three(t, {out, mean, invstd},
                at::cpu::native_layer_norm(t(x), t(shape), t.optional(weight), t.optional(bias), eps));
  });
}

diopiError_t diopiLayerNormBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                    In bias, In mean, In invstd, Sizes shape) {
  return bridged([&](Bridge& t) {
    store_three(
        t, {dx, dweight, dbias},
        at::cpu::native_layer_norm_backward(t(dout), t(x), t(shape), t(mean), t(invstd), t.optional(weight),
                                            t.optional(bias), {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

diopiError_t diopiGroupNorm(Context /*context*/, Out out, Out mean, Out invstd, In x, In weight, In bias,
                            int64_t groups, double eps) {
  return bridged([&](Bridge& t) {
    const at::Tensor& input = t(x);
    store_three(t, {out, mean, invstd},
                at::cpu::native_group_norm(input, t.optional(weight), t.optional(bias), input.size(0), input.size(1),
                                           c10::multiply_integers(input.sizes().slice(2)), groups, eps));
  });
}

diopiError_t diopiGroupNormBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                    In mean, In invstd, int64_t groups) {
  return bridged([&](Bridge& t) {
    const at::Tensor& input = t(x);
    store_three(
        t, {dx, dweight, dbias},
        at::cpu::native_group_norm_backward(t(dout), input, t(mean), t(invstd), t.optional(weight), input.size(0),
                                            input.size(1), c10::multiply_integers(input.sizes().slice(2)), groups,
                                            {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

namespace {

// DIOPI has the heads after the sequence, and ATen before it.
at::Tensor heads_first(const at::Tensor& tensor) { return tensor.transpose(1, 2); }

bool is_plain_attention(In slopes, float dropout, int32_t left, int32_t right) {
  return slopes == nullptr && dropout == 0 && left == -1 && right == -1;
}

// ATen's causal mask starts at the first key, and DIOPI's ends at the last.
std::optional<at::Tensor> mask_for(const at::Tensor& query, const at::Tensor& key, bool causal) {
  const int64_t extra = key.size(1) - query.size(1);
  return causal && extra != 0
             ? std::optional(at::full({query.size(1), key.size(1)}, -INFINITY, query.options()).triu(extra + 1))
             : std::nullopt;
}

}  // namespace

diopiError_t diopiFlashAttention(Context /*context*/, Out out, Out lse, diopiGeneratorHandle_t /*generator*/, In query,
                                 In key, In value, In slopes, float dropout, float scale, bool causal, int32_t left,
                                 int32_t right) {
  return !is_plain_attention(slopes, dropout, left, right) ? diopiNoImplement : bridged([&](Bridge& t) {
    const auto mask = mask_for(t(query), t(key), causal);
    const auto [result, sums] = at::cpu::_scaled_dot_product_flash_attention_for_cpu(
        heads_first(t(query)), heads_first(t(key)), heads_first(t(value)), 0, causal && !mask, mask, scale);
    store(t(out), heads_first(result));
    store(t(lse), sums);
  });
}

diopiError_t diopiFlashAttentionBackward(Context /*context*/, Out dquery, Out dkey, Out dvalue, In dout,
                                         diopiGeneratorHandle_t /*generator*/, In query, In key, In value, In slopes,
                                         In out, In lse, float dropout, float scale, bool causal, int32_t left,
                                         int32_t right) {
  return !is_plain_attention(slopes, dropout, left, right) ? diopiNoImplement : bridged([&](Bridge& t) {
    const auto mask = mask_for(t(query), t(key), causal);
    const auto [first, second, third] = at::cpu::_scaled_dot_product_flash_attention_for_cpu_backward(
        heads_first(t(dout)), heads_first(t(query)), heads_first(t(key)), heads_first(t(value)), heads_first(t(out)),
        t(lse), 0, causal && !mask, mask, scale);
    store_three(t, {dquery, dkey, dvalue}, {heads_first(first), heads_first(second), heads_first(third)});
  });
}
