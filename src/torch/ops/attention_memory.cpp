// The sources are flash_attn/flash_api.cpp, attention_backward.cu and mem_eff_attention, in transformers/cuda.

#include "ops/attention_memory.h"

#include "allocators/workspaces.h"
#include "core/backend.h"
#include "targets/cuda/temporaries.h"

namespace keel::ops::attention {
namespace {

using cuda::ceil_div;

constexpr int64_t kFloatBytes = 4;

struct Sizes {
  explicit Sizes(const Attention& call)
      : batches(call.query.size(0)),
        heads(call.query.size(1)),
        key_heads(call.key.size(1)),
        queries(call.query.size(2)),
        keys(call.key.size(2)),
        features(call.query.size(3)),
        value_features(call.value.size(3)),
        is_half(call.query.itemsize() == 2) {}

  int64_t rows() const { return batches * heads * queries; }

  int64_t flash_features() const {
    const int64_t step = features <= 128 ? 32 : 64;
    return ceil_div(features, step) * step;
  }

  int64_t batches;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t features;
  int64_t value_features;
  bool is_half;
};

// Where heads share their keys, the gradient is first computed for each head.
int64_t unshared_key_bytes(const Attention& call) {
  const Sizes sizes(call);
  return sizes.heads == sizes.key_heads ? 0 : cuda::bytes_in(call.key) * (sizes.heads / sizes.key_heads);
}

Stream& stream_of(const at::Tensor& tensor) { return backend::current_stream(tensor.device().index()); }

Temporaries take_all(const Attention& call, std::initializer_list<int64_t> sizes) {
  Temporaries taken;
  for (const int64_t bytes : sizes) {
    taken.push_back(workspaces::take(stream_of(call.query), bytes));
  }
  return taken;
}

bool has_temporaries(const Attention& call) { return call.query.numel() != 0 && call.key.numel() != 0; }

bool is_deterministic() {
  return at::globalContext().deterministicAlgorithms() && !at::globalContext().deterministicAlgorithmsWarnOnly();
}

// Work that would leave SMs idle is split along the keys: into as few parts as come within 85% of the best use of them.
int64_t flash_splits(int64_t blocks, int64_t key_blocks) {
  const int64_t slots = 2 * cuda::gpu().sms;
  if (blocks * 5 >= slots * 4) {
    return 1;
  }
  std::vector<float> uses;
  for (int64_t splits = 1; splits <= std::min({int64_t{128}, slots, key_blocks}); ++splits) {
    const float waves = static_cast<float>(blocks * splits) / static_cast<float>(slots);
    const bool is_new = splits == 1 || ceil_div(key_blocks, splits) != ceil_div(key_blocks, splits - 1);
    uses.push_back(is_new ? waves / std::ceil(waves) : 0);
  }
  const double enough = 0.85 * std::ranges::max(uses);
  return 1 + (std::ranges::find_if(uses, [&](float use) { return use >= enough; }) - uses.begin());
}

// The first of the backward kernels that suits the features and the GPU's shared memory.
struct Tile {
  int64_t queries;
  int64_t keys;
};

Tile efficient_tile(const Sizes& sizes, double dropout) {
  const int capability = target().gpu.capability;
  const int64_t features = std::max(sizes.features, sizes.value_features);
  const bool has_much_shared_memory = capability == 80 || capability == 90 || capability / 10 == 10;
  if (features <= 64 || (!sizes.is_half && !has_much_shared_memory)) {
    return {.queries = 64, .keys = 64};
  }
  if (!sizes.is_half || features > 128 || capability < 80) {
    return {.queries = 128, .keys = 64};
  }
  if (has_much_shared_memory) {
    return {.queries = 128, .keys = 128};
  }
  return {.queries = features <= 96 && dropout == 0 ? 128 : 64, .keys = 64};
}

int64_t efficient_workspace(const Sizes& sizes, double dropout) {
  constexpr int64_t kLock = 16;
  constexpr int64_t kMostSplitsInAll = 200;
  const Tile tile = efficient_tile(sizes, dropout);
  int64_t bytes = ceil_div(sizes.queries, tile.queries) * ceil_div(sizes.features, tile.keys) *
                  (kLock + (tile.queries * tile.keys * kFloatBytes));
  // Half-precision gradients of keys and values that do not fit in registers are summed in memory.
  if (sizes.is_half && std::max(sizes.features, sizes.value_features) > tile.queries) {
    const int64_t splits = is_deterministic() ? 1
                                              : std::clamp<int64_t>(kMostSplitsInAll / (sizes.batches * sizes.heads), 1,
                                                                    ceil_div(sizes.keys, tile.keys));
    bytes += splits * tile.keys * tile.queries * kFloatBytes *
             (ceil_div(sizes.features, tile.queries) + ceil_div(sizes.value_features, tile.queries));
  }
  return sizes.batches * sizes.heads * bytes;
}

}  // namespace

Temporaries contiguous_copies(std::initializer_list<at::Tensor> tensors) {
  Temporaries copies;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.transpose(1, 2).is_contiguous()) {
      copies.push_back(workspaces::take(stream_of(tensor), tensor.nbytes()));
    }
  }
  return copies;
}

Temporaries flash_forward_temporaries(const Attention& call) {
  if (!has_temporaries(call) || call.dropout != 0 || call.query_starts.defined()) {
    return {};
  }
  Sizes sizes(call);
  if (sizes.queries == 1 && call.left < 0 && !call.slopes.defined()) {
    sizes.queries = sizes.heads / sizes.key_heads;  // In decoding, the heads that share keys count as queries.
    sizes.heads = sizes.key_heads;
  }
  const int64_t wide_block = sizes.features <= 128 ? 128 : 64;
  const int64_t splits = flash_splits(sizes.batches * sizes.heads * ceil_div(sizes.queries, 64),
                                      ceil_div(sizes.keys, sizes.features <= 64 ? 256 : wide_block));
  const int64_t sums = splits > 1 ? splits * sizes.rows() * kFloatBytes : 0;
  return take_all(call, {sums, sums * sizes.flash_features()});
}

// Flash takes row sums, the queries' gradient in float32, and gradients for each head where heads share keys.
Temporaries flash_backward_temporaries(const Attention& call) {
  constexpr int64_t kBlock = 128;
  if (!has_temporaries(call)) {
    return {};
  }
  const Sizes sizes(call);
  const bool is_packed = call.query_starts.defined();
  const int64_t sequences = call.sequences();
  const int64_t tokens =
      is_packed ? sizes.queries + (kBlock * sequences) : sequences * ceil_div(sizes.queries, kBlock) * kBlock;
  const int64_t sums = tokens * sizes.heads * kFloatBytes;
  const int64_t splits = is_deterministic() ? ceil_div(cuda::gpu().sms, sequences * sizes.heads) : 1;
  const int64_t unshared = unshared_key_bytes(call);
  return take_all(call, {sums, splits * sums * sizes.flash_features(), unshared, unshared});
}

Temporaries efficient_forward_temporaries(const Attention& call) {
  const Sizes sizes(call);
  const bool sums_in_memory = has_temporaries(call) && sizes.is_half && sizes.value_features > 128;
  return take_all(call, {sums_in_memory ? sizes.rows() * sizes.value_features * kFloatBytes : 0});
}

// In float32 the row sums come from ATen's operators: a product, its sum, and that transposed.
Temporaries efficient_backward_temporaries(const Attention& call) {
  if (!has_temporaries(call)) {
    return {};
  }
  const Sizes sizes(call);
  const int64_t sums = sizes.rows() * kFloatBytes;
  Temporaries taken = take_all(call, {sizes.is_half ? 0 : sums * sizes.value_features, sums});
  if (!sizes.is_half && sizes.heads > 1 && sizes.queries > 1) {
    taken[1] = workspaces::take(stream_of(call.query), sums);
  }
  taken[0].clear();
  taken[0] = workspaces::take(stream_of(call.query), efficient_workspace(sizes, call.dropout));
  return taken;
}

// cuDNN's code is closed. It runs the same algorithm as flash attention, so this is the sum of those temporaries.
Temporaries cudnn_backward_temporaries(const Attention& call) {
  const Sizes sizes(call);
  const int64_t unshared = unshared_key_bytes(call);
  Temporaries taken;
  taken.push_back(workspaces::take_estimate(stream_of(call.query),
                                            (sizes.rows() * (1 + sizes.features) * kFloatBytes) + (2 * unshared)));
  return taken;
}

}  // namespace keel::ops::attention
