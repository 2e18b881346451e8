// Which backend scaled_dot_product_attention takes. The conditions are those of ATen's transformers/cuda/sdp_utils.cpp,
// and those that it shares with the CPU are called from PyTorch's header.

#include "ops/attention_choice.h"

#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <c10/util/env.h>

#include "core/refusal.h"
#include "core/target.h"
#include "core/torch_version.h"
#include "observers/clock.h"
#include "ops/attention.h"
#include "plan/layout.h"
#include "targets/cuda/checks.h"

namespace keel::ops::attention {
namespace {

using at::SDPBackend;
using Call = sdp::sdp_params;

// A call's conditions, of which only the first that fails is explained.
class Conditions {
 public:
  Conditions(const Call& call, bool explain) : call_(call), explain_(explain) {}

  Conditions& meet(bool (*check)(const Call&, bool)) {
    hold_ = hold_ && check(call_, explain_);
    return *this;
  }

  template <class... Parts>
  Conditions& need(bool condition, const Parts&... why) {
    if (hold_ && !condition && explain_) {
      TORCH_WARN(why...);
    }
    hold_ = hold_ && condition;
    return *this;
  }

  Conditions& need_type(std::vector<c10::ScalarType> types) {
    if (target().gpu.capability >= 80) {
      types.push_back(c10::kBFloat16);
    }
    hold_ = hold_ && sdp::check_tensor_dtype(call_, types, explain_);
    return *this;
  }

  // The kernel has a block for each sequence and head.
  Conditions& need_grid(bool is_checked, const char* kernel) {
    if (!is_checked || !sdp::has_only_dense_inputs(call_)) {
      return *this;
    }
    const int64_t batch = call_.query.sym_size(0).maybe_as_int().value_or(1);
    const int64_t heads = call_.query.sym_size(1).maybe_as_int().value_or(1);
    return need(std::max(batch, heads) <= cuda::kMostBlocks, kernel,
                " does not support batch size or num_heads greater than 65535. Got batch size: ", batch,
                ", num_heads: ", heads);
  }

  // Checks what every backend needs before its sizes can be looked at.
  bool fit_any() {
    const bool on_device = target().owns(call_.query.device()) && target().owns(call_.key.device());
    return need(on_device, "All tensors need to be on cuda device.").meet(sdp::check_tensor_shapes).hold();
  }

  // A nested tensor has no sizes that could be asked for.
  Conditions& meet_if_dense(bool (*check)(const Call&, bool)) {
    return sdp::has_only_dense_inputs(call_) ? meet(check) : *this;
  }

  Conditions& meet_if_nested(bool (*check)(const Call&, bool)) {
    return sdp::has_for_nested_inputs(call_) ? meet(check) : *this;
  }

  bool hold() const { return hold_; }

 private:
  const Call& call_;
  const bool explain_;
  bool hold_ = true;
};

c10::SymInt features(const at::Tensor& tensor) { return tensor.sym_size(-1); }

template <bool supports_gqa, bool needs_equal_heads = true>
bool check_batches_and_heads(const Call& call, bool explain) {
#if KEEL_HAS_MULTI_QUERY_CHECK
  return sdp::check_batch_size_and_num_heads_dense</*supports_gqa=*/true, needs_equal_heads, /*supports_mqa=*/true>(
      call, explain);
#else
  return sdp::check_batch_size_and_num_heads_dense<supports_gqa, needs_equal_heads>(call, explain);
#endif
}

// This prints the sizes for a message, which is made only if it is given.
struct Features {
  friend std::ostream& operator<<(std::ostream& text, const Features& of) {
    return text << " Got Query.size(-1): " << features(of.call->query) << ", Key.size(-1): " << features(of.call->key)
                << ", Value.size(-1): " << features(of.call->value) << " instead.";
  }

  const Call* call;
};

struct ThisGpu {
  friend std::ostream& operator<<(std::ostream& text, ThisGpu /*gpu*/) {
    return text << " Attempting to run on a sm " << target().gpu.capability / 10 << "." << target().gpu.capability % 10
                << " gpu.";
  }
};

bool can_use_flash(const Call& call, bool explain) {
  Conditions conditions(call, explain);
  if (!conditions.meet(sdp::check_runtime_disabled_flash).fit_any()) {
    return false;
  }
  const int capability = target().gpu.capability;
  const c10::SymInt size = features(call.query);
  const bool has_little_shared_memory = capability == 86 || capability == 89 || capability >= 120;
  return conditions.meet(sdp::check_for_attn_mask)
      .need(size == features(call.key) && size == features(call.value) && size <= 256,
            "Flash attention requires q,k,v to have the same last dimension and to be less than or equal to 256.",
            Features{&call})
      .need(capability >= 80, "Flash attention only supports gpu architectures in the range [sm80, sm121].", ThisGpu())
      .need(!has_little_shared_memory || !sdp::input_requires_grad(call) || size <= 192 ||
                (size > 224 && call.dropout <= 0),
            "Flash attention currently doesn't support training with head_dim in (192, 224], or in (224, 256] with ",
            "dropout, on gpu architectures in the range [sm86, sm89].")
      .need(!call.is_causal || !sdp::has_only_dense_inputs(call) || call.query.sym_size(2) == call.key.sym_size(2),
            "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k. If you would like to use "
            "causal attention with non-square masks, please see CausalAttnMask.")
      .need_grid(release::kChecksFlashGrid, "Flash attention")
      .need_type({c10::kHalf})
      .meet_if_nested(sdp::check_batch_size_nested)
      .need(!sdp::has_for_nested_inputs(call) || size % 8 == 0,
            "For NestedTensor inputs, Flash attention requires q,k,v to have the same last dimension and to be a "
            "multiple of 8 and less than or equal to 256.",
            Features{&call})
      .meet_if_nested(sdp::check_for_seq_len_0_nested_tensor)
      .meet_if_dense(check_batches_and_heads</*supports_gqa=*/true>)
      .meet_if_dense(sdp::check_nonzero_sequence_lengths_dense)
      .meet_if_dense(sdp::check_last_dim_stride_equals_1_dense</*ignore_singleton_dim=*/true>)
      .hold();
}

bool can_use_efficient(const Call& call, bool explain) {
  Conditions conditions(call, explain);
  if (!conditions.meet(sdp::check_runtime_disabled_mem_efficient).fit_any()) {
    return false;
  }
  const int64_t of_float = target().gpu.capability >= 80 ? 4 : 1;
  const int64_t alignment = call.query.itemsize() == 2 ? 8 : of_float;
  const auto is_aligned = [&](const at::Tensor& tensor) {
    return features(tensor) > 0 && features(tensor) % alignment == 0;
  };
  const auto starts_aligned = [](const at::Tensor& tensor) {
    return tensor.is_nested() ||
           (tensor.sym_storage_offset().maybe_as_int().value_or(0) * tensor.element_size()) % 16 == 0;
  };
  return conditions
      .need(features(call.query) == features(call.key) && is_aligned(call.query) && is_aligned(call.value),
            "Mem efficient attention requires last dimension of inputs to be divisible by ", alignment, ".",
            Features{&call})
      .need(!release::kChecksAttentionOffsets || target().gpu.capability < 80 ||
                (starts_aligned(call.query) && starts_aligned(call.key) && starts_aligned(call.value)),
            "Mem efficient attention on sm80 or newer requires q, k, and v storage offsets * element_size to be "
            "aligned to 16 bytes.")
      .meet_if_nested(sdp::check_requires_grad_and_nested)
      .meet_if_nested(sdp::check_batch_size_nested)
      .meet_if_nested(sdp::check_for_seq_len_0_nested_tensor)
      .meet_if_dense(sdp::check_nonzero_sequence_lengths_dense)
      .meet_if_dense(sdp::check_last_dim_stride_equals_1_dense</*ignore_singleton_dim=*/false>)
      .meet_if_dense(check_batches_and_heads</*supports_gqa=*/false>)
      .need_type({c10::kHalf, c10::kFloat})
      .hold();
}

bool cudnn_has_backward(const Call& call) {
  const c10::SymInt query = features(call.query);
  const c10::SymInt value = features(call.value);
  return (query <= 128 && value <= 128) || (query == 192 && value == 128) || (query == 256 && value == 256);
}

bool can_use_cudnn(const Call& call, bool explain) {
  const at::Context& context = at::globalContext();
  Conditions conditions(call, explain);
  conditions.need(context.userEnabledCuDNNSDP(), "cuDNN attention has been runtime disabled.")
      .need(sdp::has_only_dense_inputs(call), "Experimental cuDNN SDPA nested tensor support is not enabled.");
  if (!conditions.fit_any()) {
    return false;
  }
  const int major = target().gpu.capability / 10;
  const int64_t most = major == 9 || (major == 10 && release::kLimitsCudnnHeadsByPass) ? 256 : 128;
  const auto fits = [&](const at::Tensor& tensor) { return features(tensor) <= most; };
  const bool is_deepseeks = major == 10 && features(call.query) == 192 && features(call.value) == 128;
  return conditions
      .need(!context.deterministicAlgorithms() || context.deterministicAlgorithmsWarnOnly(),
            "cuDNN SDPA is not deterministic.")
      .need_type({c10::kHalf})
      .meet(sdp::check_attn_mask_shape)
      .need(target().gpu.capability >= 80, "cuDNN MHA only supports gpu architectures in the range [sm80, sm121].",
            ThisGpu())
      .meet(sdp::check_nonzero_sequence_lengths_dense)
      .meet(sdp::check_last_dim_stride_equals_1_dense</*ignore_singleton_dim=*/true>)
      .meet(check_batches_and_heads</*supports_gqa=*/true, /*needs_equal_heads=*/false>)
      .need(!release::kLimitsCudnnDropout || call.dropout * 16 == std::floor(call.dropout * 16),
            "cuDNN dropout probability resolution is limited to 1/16.")
      .need((fits(call.query) && fits(call.value)) || is_deepseeks, "head_dim should be no more than ", most)
      .need(!release::kLimitsCudnnHeadsByPass || !sdp::input_requires_grad(call) || cudnn_has_backward(call),
            "cuDNN SDPA on SM 9.0/10.x does not support backward with these head dimensions.", Features{&call})
      .need_grid(release::kChecksCudnnGrid, "cuDNN SDPA")
      .need(!release::kDisablesCudnnDecoding || (major != 10 && major != 11) || call.query.sym_size(2) != 1,
            "cuDNN SDPA decode is disabled for this cuDNN version.", ThisGpu())
      .need(features(call.query) % 8 == 0 && features(call.value) % 8 == 0, "head_dim should be a multiple of 8")
      .need(call.dropout == 0 || call.query.sym_size(2) != 1,
            "cudnn SDPA does not support query sequence length 1 with dropout.")
      .need(call.key.sym_size(2) != 1, "cudnn SDPA does not support key/value sequence length 1.")
      .hold();
}

// The clock compares it with the efficient backend, which takes the most calls.
void note_fallback(const Call& call) {
  const auto is_plain = [](const at::Tensor& tensor) {
    return tensor.dim() >= 2 && !tensor.is_nested() && !tensor.key_set().has_any(c10::python_ks) &&
           !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides() && tensor.numel() != 0;
  };
  if (observers::g_clock == nullptr || !is_plain(call.query) || !is_plain(call.key) || !is_plain(call.value) ||
      call.query.element_size() > 4) {
    return;
  }
  const auto by_heads = [](const at::Tensor& tensor) {
    const int64_t heads = tensor.numel() / tensor.size(-2) / tensor.size(-1);
    return Layout(tensor.scalar_type(), {1, heads, tensor.size(-2), tensor.size(-1)}).cpu_view(nullptr);
  };
  Attention fused;
  fused.query = by_heads(call.query);
  fused.key = by_heads(call.key);
  fused.value = by_heads(call.value);
  fused.right = call.is_causal ? 0 : -1;
  fused.dropout = call.dropout;
  fused.backend = clock::Attention::kEfficient;
  clock::Cost cost{fused.cost(/*is_backward=*/false)};
  if (sdp::input_requires_grad(call)) {
    cost.emplace_back(fused.cost(/*is_backward=*/true));
  }
  observers::g_clock->expect_math_attention(std::move(cost));
}

}  // namespace

bool can_use(SDPBackend backend, const Call& call, bool explain) {
  switch (backend) {
    case SDPBackend::flash_attention:
      return can_use_flash(call, explain);
    case SDPBackend::efficient_attention:
      return can_use_efficient(call, explain);
    case SDPBackend::cudnn_attention:
      return can_use_cudnn(call, explain);
    default:
      return backend == SDPBackend::math && at::globalContext().userEnabledMathSDP();
  }
}

int64_t choose(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
               const std::optional<at::Tensor>& mask, double dropout, bool is_causal, std::optional<double> /*scale*/,
               bool enable_gqa) {
  const Call call{.query = query,
                  .key = key,
                  .value = value,
                  .attn_mask = mask,
                  .dropout = dropout,
                  .is_causal = is_causal,
                  .enable_gqa = enable_gqa};
  for (const SDPBackend backend : at::globalContext().sDPPriorityOrder()) {
    if (can_use(backend, call, /*explain=*/false)) {
      if (backend == SDPBackend::math) {
        note_fallback(call);
      }
      return static_cast<int64_t>(backend);
    }
  }
  for (const auto& [name, backend] : {std::pair("Memory efficient", SDPBackend::efficient_attention),
                                      std::pair("Flash attention", SDPBackend::flash_attention),
                                      std::pair("cuDNN attention", SDPBackend::cudnn_attention)}) {
    TORCH_WARN(name, " kernel not used because:");
    can_use(backend, call, /*explain=*/true);
  }
  reject(refusal("No available kernel. Aborting execution."));
  return static_cast<int64_t>(SDPBackend::math);
}

void define_choice() {
  Define definition("_fused_sdp_choice");
  if (target().is_private_use()) {
    // The CPU's choice reads only metadata, and leads to the CPU's fused kernel, which is launched like any other.
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(at::native::_fused_sdp_choice_cpp);
    definition.kernel<at::native::_fused_sdp_choice_cpp>();
    return;
  }
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose);
  definition.kernel<choose>();
  if (const int major = target().gpu.capability / 10;
      (major == 9 || major == 10) && c10::utils::check_env("TORCH_CUDNN_SDPA_DEPRIORITIZED") != true) {
    const auto number = [](SDPBackend backend) { return static_cast<int64_t>(backend); };
    at::globalContext().setSDPPriorityOrder({number(SDPBackend::cudnn_attention), number(SDPBackend::flash_attention),
                                             number(SDPBackend::efficient_attention), number(SDPBackend::math)});
  }
}

}  // namespace keel::ops::attention
