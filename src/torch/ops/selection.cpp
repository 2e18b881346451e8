#include "ops/selection.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "plan/values.h"

namespace keel::ops {
namespace {

at::Tensor checked_positions(const at::Tensor& index, int64_t size) {
  const at::Tensor positions = index.to(c10::kLong, false, /*copy=*/true, at::MemoryFormat::Contiguous);
  for (int64_t& position : std::span(positions.mutable_data_ptr<int64_t>(), positions.numel())) {
    TORCH_CHECK_INDEX(-size <= position && position < size, "an index is out of range");
    position += position < 0 ? size : 0;
  }
  return positions;
}

// The result broadcasts along all dimensions but the one that has `after` others behind it.
at::Tensor steps_along(int64_t size, int64_t stride, int64_t after) {
  std::vector<int64_t> shape(after + 1, 1);
  shape[0] = size;
  return at::arange(size, c10::kLong).mul_(stride).view(shape);
}

}  // namespace

at::Tensor offsets_of_indices(const Layout& layout, c10::ArrayRef<at::Tensor> indices) {
  std::vector<at::Tensor> by_dim;
  for (const at::Tensor& index : indices) {
    const std::vector<at::Tensor> each =
        index.defined() && is_mask(index) ? index.nonzero().unbind(1) : std::vector{index};
    by_dim.insert(by_dim.end(), each.begin(), each.end());
  }
  by_dim.resize(layout.sizes.size());
  at::Tensor offsets = at::zeros({}, c10::kLong);
  std::vector<size_t> indexed;
  for (size_t dim = 0; dim < by_dim.size(); ++dim) {
    if (by_dim[dim].defined()) {
      offsets = offsets.add(checked_positions(by_dim[dim], layout.sizes[dim]), layout.strides[dim]);
      indexed.push_back(dim);
    }
  }
  // The indices' dimensions stay in place if they are adjacent, and otherwise come first.
  const bool are_adjacent = !indexed.empty() && indexed.back() - indexed.front() + 1 == indexed.size();
  const size_t leading = are_adjacent ? indexed.front() : 0;
  for (size_t dim = leading; dim < by_dim.size(); ++dim) {
    offsets = by_dim[dim].defined() ? offsets
                                    : offsets.unsqueeze(-1) + steps_along(layout.sizes[dim], layout.strides[dim], 0);
  }
  for (size_t dim = leading; dim-- > 0;) {
    offsets = offsets + steps_along(layout.sizes[dim], layout.strides[dim], offsets.dim());
  }
  return offsets;
}

at::Tensor offsets_of_slices(const Layout& layout, int64_t dim, const at::Tensor& index) {
  std::vector<at::Tensor> indices(c10::maybe_wrap_dim(dim, std::ssize(layout.sizes)));
  indices.push_back(index.flatten());
  return offsets_of_indices(layout, indices);
}

at::Tensor offsets_along(const Layout& layout, int64_t dim, const at::Tensor& index) {
  if (layout.sizes.empty() || index.dim() == 0) {
    return offsets_in_order(layout, index);
  }
  dim = c10::maybe_wrap_dim(dim, index.dim());
  const at::Tensor offsets = checked_positions(index, layout.sizes[dim]).mul_(layout.strides[dim]);
  for (int64_t other = 0; other < index.dim(); ++other) {
    offsets.add_(steps_along(index.size(other), other == dim ? 0 : layout.strides[other], index.dim() - other - 1));
  }
  return offsets;
}

at::Tensor offsets_in_order(const Layout& layout, const at::Tensor& index) {
  const at::Tensor rest = checked_positions(index, c10::multiply_integers(layout.sizes));
  const at::Tensor offsets = at::zeros_like(rest);
  for (size_t dim = layout.sizes.size(); dim-- > 0;) {
    offsets.add_(rest.remainder(layout.sizes[dim]), layout.strides[dim]);
    rest.div_(layout.sizes[dim], "floor");
  }
  return offsets;
}

}  // namespace keel::ops
