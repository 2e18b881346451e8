#pragma once

#include "plan/layout.h"

// The offsets of the elements that each style of indexing selects, for the definitions of indexed operators. They cost
// as much as is selected, whatever the tensor's size. An index that is out of range throws.
namespace keel::ops {

// These offsets are those of x[:, i, j]. An undefined index takes its whole dimension.
at::Tensor offsets_of_indices(const Layout& layout, c10::ArrayRef<at::Tensor> indices);

// These are index_select's.
at::Tensor offsets_of_slices(const Layout& layout, int64_t dim, const at::Tensor& index);

// These are gather's.
at::Tensor offsets_along(const Layout& layout, int64_t dim, const at::Tensor& index);

// These are take's.
at::Tensor offsets_in_order(const Layout& layout, const at::Tensor& index);

}  // namespace keel::ops
