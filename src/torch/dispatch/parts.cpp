#include "dispatch/parts.h"

#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorUtils.h>
#include <ATen/native/SparseTensorUtils.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_with_dims_and_tensors.h>

namespace keel::ops {

using at::sparse::get_sparse_impl;
using at::sparse_csr::get_sparse_csr_impl;
using at::sparse_csr::is_sparse_compressed;

Parts parts_of(const at::Tensor& tensor) {
  if (tensor.is_nested()) {
    return {at::native::get_nested_tensor_impl(tensor)->get_unsafe_storage_as_tensor()};
  }
  if (tensor.is_sparse()) {
    return {get_sparse_impl(tensor)->indices(), get_sparse_impl(tensor)->values()};
  }
  if (is_sparse_compressed(tensor)) {
    const auto* compressed = get_sparse_csr_impl(tensor);
    return {compressed->compressed_indices(), compressed->plain_indices(), compressed->values()};
  }
  return {tensor};
}

at::Tensor with_parts(const at::Tensor& like, const Parts& parts) {
  const auto options = parts.back().options().layout(like.layout());
  if (like.is_nested()) {
    const auto* nested = at::native::get_nested_tensor_impl(like);
    return at::detail::make_tensor<at::native::NestedTensorImpl>(
        parts[0], nested->get_nested_sizes(), nested->get_nested_strides(), nested->get_storage_offsets());
  }
  if (like.is_sparse()) {
    return at::_sparse_coo_tensor_with_dims_and_tensors(like.sparse_dim(), like.dense_dim(), like.sizes(), parts[0],
                                                        parts[1], options, like.is_coalesced());
  }
  if (is_sparse_compressed(like)) {
    return at::_sparse_compressed_tensor_unsafe(parts[0], parts[1], parts[2], like.sizes(), options);
  }
  return parts[0];
}

void assign_parts(const at::Tensor& tensor, const at::Tensor& like, const Parts& parts) {
  if (like.is_sparse()) {
    auto* sparse = get_sparse_impl(tensor);
    sparse->raw_resize_(like.sparse_dim(), like.dense_dim(), like.sizes());
    sparse->set_indices_and_values_unsafe(parts[0], parts[1]);
    sparse->set_coalesced(like.is_coalesced());
  } else if (is_sparse_compressed(like)) {
    get_sparse_csr_impl(tensor)->set_member_tensors(parts[0], parts[1], parts[2], like.sizes());
  } else if (!like.is_nested() && !tensor.is_same(parts[0])) {
    tensor.resize_(like.sizes()).copy_(parts[0]);
  }
}

}  // namespace keel::ops
