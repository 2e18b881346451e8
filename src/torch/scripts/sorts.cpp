// Sorts, scans, and the operators that are built on them.

#include <bit>

#include "core/torch_version.h"
#include "runtime/bytes.h"
#include "scripts/scripts.h"

namespace keel::scripts {
namespace {

constexpr int64_t kLongestInPlace = 4096;
constexpr int64_t kIndex = 8;  // Bytes.

// CUB aligns each part of its scratch, and asks for room to align the whole.
int64_t scratch_of(std::initializer_list<int64_t> parts) {
  constexpr int64_t kAlignment = 256;
  return std::accumulate(parts.begin(), parts.end(), kAlignment - 1,
                         [](int64_t total, int64_t part) { return total + (ceil_div(part, kAlignment) * kAlignment); });
}

int64_t length_along(const Tensor& tensor, int64_t dim) { return tensor.dim() == 0 ? 1 : tensor.size(dim); }

// SortStable.cu sorts a few long rows one by one, a few short ones as a whole, and many as segments.
void sort_long_rows(Host& host, int64_t rows, int64_t length, int64_t key) {
  constexpr int64_t kLongRow = 1000000;
  constexpr int64_t kManyRows = 128;
  const int64_t count = rows * length;
  if (rows == 1 || length >= kLongRow) {
    const Tensor positions = host.take(length * kIndex);
    for (int64_t row = 0; row < rows; ++row) {
      cub::radix_sort(host, length, key + kIndex, 8 * key);
    }
  } else if (rows < kManyRows) {
    const std::array places{host.take(count * kIndex), host.take(count * kIndex)};
    {
      const Tensor keys = host.take(count * key);
      cub::radix_sort(host, count, key + kIndex, 8 * key);
    }
    cub::radix_sort(host, count, kIndex, 64 - std::countl_zero(static_cast<uint64_t>(rows - 1)));
  } else {
    const Tensor positions = host.take(count * kIndex);
    host.take(scratch_of({count * key, count * kIndex}));
  }
}

// Sort.cpp. Long rows must be contiguous, in the input and in both results.
void sort_into_results(Host& host, const Tensor& input, int64_t dim) {
  const int64_t length = length_along(input, dim);
  if (length <= kLongestInPlace) {
    host.take(length > 1 ? length * kIndex : 0);
    return;
  }
  std::vector<Tensor> copies;
  if (!input.is_non_overlapping_and_dense() || input.stride(dim) != 1) {
    copies.push_back(host.empty_like(input));
  }
  if (at::infer_dense_strides(input.sizes(), input.strides())[at::maybe_wrap_dim(dim, input.dim())] != 1) {
    copies.insert(copies.end(), {host.empty_like(input), host.empty_like(input, c10::kLong)});
  }
  sort_long_rows(host, input.numel() / length, length, input.element_size());
}

void sort(Host& host) {
  host.results();
  sort_into_results(host, host["self"], host.call()["dim"].toInt());
}

// TensorTopK.cu shares each row among blocks if it is long enough for the number of rows.
void select_with_many_blocks(Host& host, int64_t rows, int64_t length, int64_t key) {
  constexpr std::array<std::pair<int64_t, int64_t>, 7> kShortest{
      {{20, 20000}, {40, 10000}, {80, 8000}, {199, 5000}, {799, 3000}, {4000, 800}, {INT64_MAX, 400}}};
  constexpr int64_t kThreads = 256;
  constexpr int64_t kBlocksPerSm = 6;
  constexpr int64_t kDigits = 256;
  if (length < std::ranges::find_if(kShortest, [&](auto limit) { return rows <= limit.first; })->second) {
    return;
  }
  const int64_t each = std::clamp<int64_t>(ceil_div(rows * length, gpu().sms * kBlocksPerSm * kThreads), 4, 64);
  const int64_t blocks = rows * ceil_div(length, each * kThreads);
  std::vector<Tensor> counters;
  for (const int64_t bytes : {rows * key, rows * 8, rows * 2 * std::max<int64_t>(key, 4), blocks * kDigits * 2,
                              rows * kDigits * 4, blocks * 4, blocks * 4}) {
    counters.push_back(host.take(bytes));
  }
  cub::scan(host, blocks);
  cub::scan(host, blocks);
}

void top_k_into_results(Host& host, const Tensor& input, int64_t dim, int64_t k, bool sorted) {
  const int64_t length = length_along(input, dim);
  if (k == 0) {
    return;
  }
  {
    const Tensor plain = host.contiguous(input);
    select_with_many_blocks(host, input.numel() / length, length, input.element_size());
  }
  if (sorted && k > kLongestInPlace) {
    const ops::Layout& kept = host.output();
    const std::array copies{host.empty(kept.sizes, c10::kLong), host.empty(kept.sizes, input.scalar_type())};
    sort_into_results(host, copies[1], dim);
    host.empty(kept.sizes, c10::kLong);
  }
}

void top_k(Host& host) {
  host.results();
  const ops::Call& call = host.call();
  top_k_into_results(host, host["self"], call["dim"].toInt(), call["k"].toInt(), call["sorted"].toBool());
}

// ../Distributions.cpp takes the largest of the probabilities over exponential noise, unless it may repeat samples.
void draw_categories(Host& host) {
  host.results();
  const int64_t samples = host.call()["num_samples"].toInt();
  const Tensor noise = host.empty_like(host["self"]);
  if (samples > 1 && host.call()["replacement"].toBool()) {
    const std::array running_sums{host.empty_like(noise),
                                  release::kDrawsWithFewerCopies ? Tensor() : host.empty_like(noise)};
  } else if (samples > 1) {
    top_k_into_results(host, noise, -1, samples, /*sorted=*/true);
  }
}

// Sorting.cpp.
void select_one(Host& host) {
  const Tensor input = host.contiguous(host["self"]);
  host.results();
}

void median_of_all(Host& host) {
  const Tensor flat = host.contiguous(host["self"]).view(-1);
  const Tensor values = host.empty_like(flat);
  {
    const Tensor indices = host.empty_like(flat, c10::kLong);
    sort_into_results(host, flat, 0);
  }
  host.results();
}

// Randperm.cu sorts by random keys, with bits enough to make a tie unlikely.
void permute(Host& host) {
  const int64_t count = host.call()["n"].toInt();
  const auto n = static_cast<double>(count);
  const auto bits = std::min<int64_t>(64, std::ceil(std::log2(n - (((6 * n * n) + 1) / (12 * std::log(0.9))))));
  const int64_t key = bits <= 32 ? 4 : 8;
  const Tensor range = host.empty({count}, host.output().dtype);
  const std::array keys{host.take(count * key), host.take(count * key)};
  cub::radix_sort(host, count, key + range.element_size(), bits);
}

// ScanUtils.cuh has kernels of its own for all but a single row.
void accumulate(Host& host) {
  host.results();
  const Tensor converted = host.to(host["self"], host.output().dtype);
  const Tensor input = host.contiguous(converted);
  if (input.dim() > 0 && input.numel() == input.size(host.call()["dim"].toInt())) {
    cub::scan(host, input.numel());
  }
}

// UniqueCub.cu. The values and the counts keep storage for as many as there could have been.
void unique(Host& host) {
  const auto wants = [&](const char* name) { return host.call()[name].isBool() && host.call()[name].toBool(); };
  const Tensor input = host.contiguous(host["self"]);
  const int64_t count = input.numel();
  std::vector held{host.empty_like(input)};
  if (wants("return_inverse")) {
    const Tensor positions = host.take(count * kIndex);
    held.push_back(host.take(count * kIndex));
    cub::radix_sort(host, count, input.element_size() + kIndex, 8 * input.element_size());
  } else {
    cub::radix_sort(host, count, input.element_size(), 8 * input.element_size());
  }
  if (wants("return_inverse")) {
    const std::array marks_and_their_sums{host.take(count * kIndex), host.take(count * kIndex)};
    cub::scan(host, count);
  }
  host.result(bytes_in(input));
  host.result();
  host.result(wants("return_counts") ? count * kIndex : 0);
  cub::scan(host, count);
}

}  // namespace

void cub::scan(Host& host, int64_t items) {
  constexpr int64_t kTile = 2048;
  host.take(scratch_of({768, ceil_div(items, kTile) * 8}));
}

// A pass takes eight bits. With several, the items go back and forth between the result and a copy.
void cub::radix_sort(Host& host, int64_t items, int64_t item_bytes, int64_t bits) {
  constexpr int64_t kTile = 3840;
  constexpr int64_t kDigits = 256;
  const int64_t passes = ceil_div(bits, 8);
  host.take(items <= kTile ? 1
                           : scratch_of({passes * kDigits * 8, ceil_div(items, kTile) * kDigits * 4,
                                         passes > 1 ? items * item_bytes : 0, passes * 4}));
}

void add_sorts() {
  ops::add_script("sort.stable sort.values_stable", sort);
  ops::add_script("topk", top_k);
  ops::add_script("multinomial", draw_categories);
  ops::add_script("kthvalue", select_one);
  ops::add_script("randperm", permute);
  ops::add_script("median.default nanmedian.default", median_of_all);
  ops::add_script("cumsum cumprod", accumulate);
  ops::add_script("_unique _unique2", unique);
}

}  // namespace keel::scripts
