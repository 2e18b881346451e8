#pragma once

#include <ATen/core/Tensor.h>

// The dense tensors that hold a tensor's data: itself, a nested tensor's buffer, or a sparse one's indices and values.
namespace keel::ops {

using Parts = c10::SmallVector<at::Tensor, 3>;

Parts parts_of(const at::Tensor& tensor);

// Returns a tensor that is like the given one but for its parts, and is on their device.
at::Tensor with_parts(const at::Tensor& like, const Parts& parts);

// Makes `tensor` what with_parts() would return. A dense one keeps its storage.
void assign_parts(const at::Tensor& tensor, const at::Tensor& like, const Parts& parts);

}  // namespace keel::ops
