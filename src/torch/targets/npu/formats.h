#pragma once

#include <ATen/core/Tensor.h>

// torch_npu's own kernels that make tensors. They have no channels-last, and a cast never gives float64. The sources
// are in torch_npu/csrc/aten/common.
namespace keel::npu {

using Format = std::optional<at::MemoryFormat>;

void check_format_of_new_tensor(Format format);

at::Tensor to_copy(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                   std::optional<at::Device> device, std::optional<bool> pin_memory, bool non_blocking, Format format);

at::Tensor empty_like(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                      std::optional<at::Device> device, std::optional<bool> pin_memory, Format format);

// contiguous() is above autograd, where no definition's kernel goes.
void register_contiguous();

}  // namespace keel::npu
