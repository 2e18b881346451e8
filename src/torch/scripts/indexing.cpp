// Embeddings, and reads and writes through indices and masks.

#include <ATen/ExpandUtils.h>

#include <bit>

#include "core/torch_version.h"
#include "scripts/scripts.h"

namespace keel::scripts {
namespace {

int64_t bits_of(int64_t largest) { return 64 - std::countl_zero(static_cast<uint64_t>(largest) | 1U); }

// The indices in order, and where each came from.
std::array<Tensor, 2> sort_indices(Host& host, int64_t count, c10::ScalarType type, int64_t bits) {
  std::array sorted{host.empty({count}, type), host.empty({count}, type)};
  const Tensor positions = host.empty({count}, type);
  cub::radix_sort(host, count, 2 * positions.element_size(), bits);
  return sorted;
}

// EmbeddingBackwardKernel.cu sums each row's gradients ten at a time. With few rows it adds those sums atomically.
void sum_by_row(Host& host, const Tensor& indices, bool is_bag) {
  constexpr int64_t kAtOnce = 10;
  constexpr int64_t kBlocksPerSm = 4;
  const int64_t count = indices.numel();
  const int64_t rows = host.output().sizes[0];
  const int64_t width = host.output().sizes[1];
  const c10::ScalarType index = indices.scalar_type();
  const c10::ScalarType wide = at::toOpMathType(host.output().dtype);

  host.result();
  std::vector held{host.empty({count}, index), host.empty({}, c10::kLong)};
  {
    const Tensor unique_indices = host.empty({count}, index);
    cub::scan(host, count);
  }
  const int64_t runs = std::min(count, rows);
  held.insert(held.end(), {host.empty({runs}, index), host.empty({runs}, index)});
  cub::scan(host, runs);
  const int64_t sums = (count / kAtOnce) + runs;
  held.insert(held.end(), {host.empty({}, c10::kLong), host.empty({sums}, index)});

  const int64_t threads = ceil_div(width, 32) * 32;
  const int64_t blocks = ceil_div(runs * threads, std::clamp<int64_t>(threads, 1, 1024));
  if (is_bag || blocks >= gpu().sms * kBlocksPerSm || sums <= blocks * 4 || host.call().state().deterministic) {
    host.empty({sums, width}, wide);
  } else {
    held.push_back(host.empty({sums}, index));
    host.empty({wide != host.output().dtype ? rows : 0, width}, wide);
  }
}

// Embedding.cu and EmbeddingBag.cu.
template <bool is_bag>
void embedding_backward(Host& host) {
  constexpr int64_t kMostUnsorted = 3072;
  const Tensor indices = host.contiguous(host["indices"]);
  const Tensor gradient = host.contiguous(host[is_bag ? "grad" : "grad_output"]);
  const bool scales = host.call()["scale_grad_by_freq"].toBool();
  if (!is_bag && !scales && indices.numel() <= kMostUnsorted) {
    host.results();
    return;
  }
  const int64_t bits =
      is_bag || release::kSortsRowsByFewerBits ? bits_of(host.output().sizes[0]) : 8 * indices.element_size();
  const auto sorted = sort_indices(host, indices.numel(), indices.scalar_type(), bits);
  const Tensor frequencies = scales ? host.empty_like(indices) : Tensor();
  for (int pass = 0; scales && pass < 2; ++pass) {
    cub::scan(host, indices.numel());
  }
  sum_by_row(host, indices, is_bag);
}

std::vector<Tensor> indices_of(const Host& host) {
  std::vector<Tensor> indices;
  ops::for_each_tensor(host.call()["indices"], [&](const Tensor& index) { indices.push_back(index); });
  return indices;
}

// Indexing.cu: to accumulate, or to be deterministic, it joins the indices into one and sorts that.
void put_at_indices(Host& host) {
  const std::vector<Tensor> indices = indices_of(host);
  const bool sorts = host.call()["accumulate"].toBool() || host.call().state().deterministic;
  if (!sorts || indices.empty() || std::ranges::any_of(indices, ops::is_mask)) {
    return;
  }
  c10::DimVector shape;
  for (const Tensor& index : indices) {
    shape = at::infer_size_dimvector(shape, index.sizes());
  }
  const int64_t count = c10::multiply_integers(shape);
  const Tensor self = host.contiguous(host["self"]);
  int64_t places = 1;
  const ops::Values given = host.call()["indices"].toListRef();
  for (size_t dim = 0; dim < given.size(); ++dim) {
    places *= ops::is_defined_tensor(given[dim]) ? self.size(static_cast<int64_t>(dim)) : 1;
  }
  if (count == 0 || self.numel() == 0) {
    return;
  }
  Tensor joined;
  for (size_t index = 0; index < indices.size(); ++index) {
    const Tensor scaled = host.empty_like(host.empty({count}, c10::kLong));
    joined = joined.defined() ? joined : scaled;
  }
  const int64_t elements = count * (self.numel() / places);
  const Tensor values =
      host["values"].numel() < elements ? host.empty({elements}, self.scalar_type()) : host.contiguous(host["values"]);
  sort_indices(host, count, c10::kLong, bits_of(places - 1));
}

// Nonzero.cu counts, and then selects. `found` is how many places a caller keeps, where they are not the result.
Tensor find_nonzero(Host& host, const Tensor& mask, std::optional<int64_t> found) {
  const Tensor plain = host.contiguous(mask);
  const Tensor count = host.empty({}, c10::kInt);
  cub::scan(host, mask.numel());
  const Tensor places = host.empty({found.value_or(0), mask.dim()}, c10::kLong);
  if (!found) {
    host.results();
  }
  cub::scan(host, mask.numel());
  return places;
}

// IndexKernel.cpp and ../IndexingUtils.h turn a mask into indices.
void select_by_mask(Host& host) {
  const Tensor mask = host["mask"].expand(at::infer_size_dimvector(host["mask"].sizes(), host["self"].sizes()));
  const Tensor places = find_nonzero(host, mask, host.output().sizes[0]);
  host.results();
}

void read_at_indices(Host& host) {
  const std::vector<Tensor> indices = indices_of(host);
  if (indices.size() == 1 && ops::is_mask(indices[0]) && host["self"].numel() != 0) {
    const int64_t slice = host["self"].numel() / indices[0].numel();
    const Tensor places = find_nonzero(host, indices[0], c10::multiply_integers(host.output().sizes) / slice);
    host.results();
  }
}

// IndexKernel.cu takes a running count of the mask.
void scatter_by_mask(Host& host) {
  const Tensor counts = host.empty(host["self"].sizes(), c10::kLong);
  const Tensor mask = host.contiguous(host["mask"].expand_as(host["self"]));
  const Tensor source = host.contiguous(host["source"]);
  cub::scan(host, mask.numel());
}

}  // namespace

void add_indexing() {
  ops::add_script("embedding_dense_backward", embedding_backward</*is_bag=*/false>);
  ops::add_script("_embedding_bag_dense_backward", embedding_backward</*is_bag=*/true>);
  ops::add_script("_index_put_impl", put_at_indices);
  ops::add_script("nonzero", [](Host& host) { find_nonzero(host, host["self"], std::nullopt); });
  ops::add_script("masked_select", select_by_mask);
  ops::add_script("index", read_at_indices);
  ops::add_script("masked_scatter", scatter_by_mask);
}

}  // namespace keel::scripts
