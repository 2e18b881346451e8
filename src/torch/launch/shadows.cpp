#include "launch/shadows.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/zeros.h>

namespace keel::ops {

ShadowedElements::ShadowedElements(const Layout& layout, const Footprint& bytes, size_t most_elements,
                                   const at::Tensor& offsets)
    : bytes_(bytes),
      item_size_(c10::elementSize(layout.dtype)),
      offsets_(offsets.defined() ? offsets.contiguous() : offsets),
      sizes_(offsets.defined() ? c10::DimVector(offsets.sizes()) : layout.sizes),
      stored_sizes_(sizes_) {
  for (size_t dim = 0; !offsets.defined() && dim < sizes_.size(); ++dim) {
    stored_sizes_[dim] = layout.strides[dim] == 0 ? std::min<int64_t>(sizes_[dim], 1) : sizes_[dim];
  }
  const auto count = static_cast<size_t>(c10::multiply_integers(stored_sizes_));
  if (count > most_elements || (!offsets.defined() && bytes.run_count() * bytes.run_bytes() != count * item_size_)) {
    throw TooCostly();
  }
  stored_strides_ =
      offsets.defined() ? offsets_.strides().vec() : at::infer_dense_strides(stored_sizes_, layout.strides);
}

at::Tensor ShadowedElements::read(const sanitizer::Unwritten& state) const {
  const at::Tensor flat = at::zeros({c10::multiply_integers(stored_sizes_)}, c10::kFloat);
  auto* const data = flat.mutable_data_ptr<float>();
  for_each_run([&](size_t index, uintptr_t begin, size_t size) {
    for (const auto& run : state.between(begin, begin + size)) {
      const size_t first = (run.begin - begin + item_size_ - 1) / item_size_;
      std::fill(data + index + first, data + index + std::max(first, (run.end - begin) / item_size_), NAN);
    }
  });
  return flat.as_strided(stored_sizes_, stored_strides_).expand(sizes_);
}

void ShadowedElements::write(sanitizer::Unwritten& state, const at::Tensor& shadow,
                             const sanitizer::Allocation& origin) const {
  const at::Tensor flat = at::zeros({c10::multiply_integers(stored_sizes_)}, c10::kFloat);
  flat.as_strided(stored_sizes_, stored_strides_).copy_(shadow);
  const auto is_nan = [](float value) { return std::isnan(value); };
  for_each_run([&](size_t index, uintptr_t begin, size_t size) {
    state.remove({begin, size});
    const float* const start = flat.const_data_ptr<float>() + index;
    for (const float *next = start, *const end = start + (size / item_size_); next != end;) {
      const float* const first = std::find_if(next, end, is_nan);
      next = std::find_if_not(first, end, is_nan);
      state.add({begin + ((first - start) * item_size_), (next - first) * item_size_}, origin);
    }
  });
}

void ShadowedElements::for_each_run(c10::function_ref<void(size_t, uintptr_t, size_t)> visit) const {
  size_t index = 0;
  if (!offsets_.defined()) {
    bytes_.for_each_run(
        [&](uintptr_t begin, size_t size) { visit(std::exchange(index, index + (size / item_size_)), begin, size); });
    return;
  }
  const std::span offsets(offsets_.const_data_ptr<int64_t>(), offsets_.numel());
  for (size_t end = 1; index < offsets.size(); ++end) {
    if (end == offsets.size() || offsets[end] != offsets[end - 1] + 1) {
      visit(index, bytes_.begin() + (offsets[index] * item_size_), (end - index) * item_size_);
      index = end;
    }
  }
}

}  // namespace keel::ops
