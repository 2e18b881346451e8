#pragma once

#include "plan/layout.h"

// The offsets of the elements that each style of indexing selects, for the definitions of indexed operators. They cost
// as much as is selected, whatever the tensor's size. An index that is out of range throws.
namespace keel::ops {

// This is the style of x[:, i, j]. An undefined index takes its whole dimension.
at::Tensor offsets_of_indices(const Layout& layout, c10::ArrayRef<at::Tensor> indices);

// This is the style of index_select.
at::Tensor offsets_of_slices(const Layout& layout, int64_t dim, const at::Tensor& index);

// This is the style of gather.
at::Tensor offsets_along(const Layout& layout, int64_t dim, const at::Tensor& index);

// This is the style of take.
at::Tensor offsets_in_order(const Layout& layout, const at::Tensor& index);

}  // namespace keel::ops
