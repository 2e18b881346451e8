#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "common/seeding.h"
#include "execute/widening.h"
#include "ops/attention.h"

namespace keel::ops::attention {
namespace {

using at::Tensor;

constexpr int64_t kScoresAtOnce = 1 << 20;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor as_float(const Tensor& tensor) { return tensor.to(c10::kFloat); }

int64_t entry(const Tensor& table, int64_t index) { return table[index].item<int64_t>(); }

// Picks one sequence by where each starts, or else by the batch.
Tensor sequence_of(const Tensor& whole, const Tensor& starts, int64_t index) {
  if (!whole.defined()) {
    return whole;
  }
  return starts.defined() ? whole.narrow(2, entry(starts, index), entry(starts, index + 1) - entry(starts, index))
                          : whole.narrow(0, index, 1);
}

// Calls `visit` with each part of the call that is a plain batch, and with a number that tells the parts apart.
void for_each_batch(const Attention& call, c10::function_ref<void(const Attention&, int64_t)> visit) {
  const bool is_packed = call.query_starts.defined();
  if (!is_packed && !call.key_lengths.defined()) {
    visit(call, 0);
    return;
  }
  const int64_t count = call.sequences();
  for (int64_t index = 0; index < count; ++index) {
    const auto cut = [&](const Tensor& whole, const Tensor& starts) { return sequence_of(whole, starts, index); };
    const auto keys = [&](const Tensor& whole) {
      Tensor part = call.block_table.defined() && whole.defined()
                        ? whole.index_select(0, call.block_table[index].clamp(0, whole.size(0) - 1))
                              .transpose(0, 1)
                              .flatten(1, 2)
                              .unsqueeze(0)
                        : cut(whole, call.key_starts);
      const int64_t skipped = call.key_skips.defined() ? entry(call.key_skips, index) : 0;
      return part.defined() && call.key_lengths.defined()
                 ? part.narrow(2, skipped, std::max<int64_t>(entry(call.key_lengths, index) - skipped, 0))
                 : part;
    };
    Attention part = call;
    for (const auto field :
         {&Attention::query, &Attention::out, &Attention::out_gradient, &Attention::query_gradient}) {
      part.*field = cut(call.*field, call.query_starts);
    }
    for (const auto field :
         {&Attention::key, &Attention::value, &Attention::key_gradient, &Attention::value_gradient}) {
      part.*field = keys(call.*field);
    }
    part.slopes = cut(call.slopes, {});
    part.bias = call.bias.defined() ? cut(call.bias, {}).narrow(3, 0, part.key.size(2)) : Tensor();
    part.lse = cut(call.lse, call.lse.defined() && call.lse.size(0) == count ? Tensor() : call.query_starts);
    visit(part, index);
  }
}

// One batch in float32, with a head of keys and values for each head of queries.
class Batch {
 public:
  Batch(const Attention& call, int64_t number)
      : call_(call),
        number_(number),
        rows_(call.query.size(2)),
        keys_(call.key.size(2)),
        query_(as_float(call.query)),
        key_(for_each_head(call.key)),
        value_(for_each_head(call.value)) {}

  void forward() const {
    if (suits_fused_kernel()) {
      const auto [out, lse] = at::_scaled_dot_product_flash_attention_for_cpu(query_, key_, value_, 0, call_.right == 0,
                                                                              mask(), call_.scale);
      store(0, rows_, out, lse);
      return;
    }
    for_each_block([&](int64_t first, int64_t count) {
      const Tensor scores = scores_of(first, count);
      // A row that sees no key gives zeros.
      Tensor lse = scores.logsumexp(-1);
      lse.masked_fill_(lse == -kInfinity, kInfinity);
      store(first, count, drop(weights_of(scores, lse), first).matmul(value_), lse);
    });
  }

  void backward() const {
    const Tensor gradient = as_float(call_.out_gradient);
    const Tensor out = as_float(call_.out);
    const Tensor lse = call_.lse.narrow(2, 0, rows_);
    if (suits_fused_kernel() && !call_.bias_gradient.defined()) {
      const auto [for_query, for_key, for_value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
          gradient.contiguous(), query_, key_, value_, out.contiguous(), lse, 0, call_.right == 0, mask(), call_.scale);
      call_.query_gradient.copy_(for_query);
      store_gradients(for_key, for_value);
      return;
    }
    Tensor for_key = at::zeros(key_.sizes(), c10::kFloat);
    Tensor for_value = at::zeros(value_.sizes(), c10::kFloat);
    for_each_block([&](int64_t first, int64_t count) {
      const auto rows = [&](const Tensor& whole) { return whole.narrow(2, first, count); };
      const Tensor weights = weights_of(scores_of(first, count), rows(lse));
      const Tensor kept = drop(weights, first);
      const Tensor for_scores = (kept * rows(gradient).matmul(value_.mT()))
                                    .sub_(weights * (rows(gradient) * rows(out)).sum(-1, /*keepdim=*/true));
      if (call_.softcap > 0) {
        for_scores.mul_(1 - (products_of(first, count) / call_.softcap).square());
      }
      if (call_.bias_gradient.defined()) {
        rows(call_.bias_gradient).copy_(for_scores);
      }
      rows(call_.query_gradient).copy_(for_scores.matmul(key_).mul_(call_.scale));
      for_key.add_(for_scores.mT().matmul(rows(query_)), call_.scale);
      for_value.add_(kept.mT().matmul(rows(gradient)));
    });
    store_gradients(for_key, for_value);
  }

 private:
  int64_t heads_per_key() const { return call_.query.size(1) / std::max<int64_t>(call_.key.size(1), 1); }

  Tensor for_each_head(const Tensor& tensor) const {
    return heads_per_key() > 1 ? as_float(tensor).repeat_interleave(heads_per_key(), 1) : as_float(tensor);
  }

  bool suits_fused_kernel() const {
    const bool has_plain_window = call_.left < 0 && (call_.right < 0 || (call_.right == 0 && diagonal() == 0));
    return has_plain_window && call_.dropout == 0 && call_.softcap <= 0 && !call_.slopes.defined() &&
           query_.numel() != 0 && keys_ != 0 && query_.size(3) == value_.size(3) && query_.stride(3) == 1 &&
           key_.stride(3) == 1 && value_.stride(3) == 1;
  }

  // The mask leaves out the dimensions that the bias was expanded along, which converting would fill.
  std::optional<Tensor> mask() const {
    if (!call_.bias.defined()) {
      return std::nullopt;
    }
    return as_float(ops::unexpanded(call_.bias, 3));
  }

  // Returns the key that the first query faces.
  int64_t diagonal() const { return call_.from_end ? keys_ - rows_ : 0; }

  void for_each_block(c10::function_ref<void(int64_t, int64_t)> visit) const {
    const int64_t step =
        std::max<int64_t>(16, kScoresAtOnce / std::max<int64_t>(1, query_.size(0) * query_.size(1) * keys_));
    for (int64_t first = 0; first < rows_; first += step) {
      visit(first, std::min(step, rows_ - first));
    }
  }

  Tensor products_of(int64_t first, int64_t count) const {
    Tensor products = query_.narrow(2, first, count).matmul(key_.mT()).mul_(call_.scale);
    return call_.softcap > 0 ? products.div_(call_.softcap).tanh_().mul_(call_.softcap) : products;
  }

  Tensor scores_of(int64_t first, int64_t count) const {
    Tensor scores = products_of(first, count);
    const Tensor ahead =
        at::arange(keys_, c10::kLong) - (at::arange(first, first + count, c10::kLong) + diagonal()).unsqueeze(1);
    if (call_.bias.defined()) {
      scores.add_(call_.bias.narrow(2, first, count));
    }
    if (call_.slopes.defined()) {
      scores.sub_(call_.slopes.unsqueeze(2).unsqueeze(3) * ahead.abs());
    }
    if (call_.right >= 0) {
      scores.masked_fill_(ahead > call_.right, -kInfinity);
    }
    if (call_.left >= 0) {
      scores.masked_fill_(ahead < -call_.left, -kInfinity);
    }
    return scores;
  }

  static Tensor weights_of(const Tensor& scores, const Tensor& lse) { return scores.sub_(lse.unsqueeze(3)).exp_(); }

  // Both passes cut the rows alike, so each draws the same mask.
  Tensor drop(const Tensor& weights, int64_t first) const {
    if (call_.dropout == 0) {
      return weights;
    }
    const at::Generator generator = at::detail::createCPUGenerator();
    seed_cpu_generator(generator, {.seed = *static_cast<const uint64_t*>(call_.seed.const_data_ptr()),
                                   .offset = (static_cast<uint64_t>(number_) << 32U) | static_cast<uint64_t>(first)});
    const double keep = 1 - call_.dropout;
    return at::empty(weights.sizes(), c10::kFloat)
        .bernoulli_(keep, generator)
        .mul_(weights)
        .mul_(keep > 0 ? 1 / keep : 0);
  }

  void store(int64_t first, int64_t count, const Tensor& out, const Tensor& lse) const {
    call_.out.narrow(2, first, count).copy_(out);
    if (call_.lse.defined()) {
      call_.lse.narrow(2, first, count).copy_(lse);
    }
  }

  void store_gradients(const Tensor& for_key, const Tensor& for_value) const {
    const auto joined = [&](const Tensor& each) {
      return heads_per_key() > 1 ? each.unflatten(1, {-1, heads_per_key()}).sum(2) : each;
    };
    call_.key_gradient.copy_(joined(for_key));
    call_.value_gradient.copy_(joined(for_value));
  }

  const Attention& call_;
  const int64_t number_;
  const int64_t rows_;
  const int64_t keys_;
  const Tensor query_;
  const Tensor key_;
  const Tensor value_;
};

}  // namespace

void compute_forward(const Attention& call) {
  if (call.lse.defined() && (call.query_starts.defined() || call.lse.size(2) != call.query.size(2))) {
    call.lse.fill_(kInfinity);  // The padding keeps this value.
  }
  for_each_batch(call, [](const Attention& part, int64_t number) { Batch(part, number).forward(); });
}

void compute_backward(const Attention& call) {
  for_each_batch(call, [](const Attention& part, int64_t number) { Batch(part, number).backward(); });
}

}  // namespace keel::ops::attention
