// Sparse and nested tensors, which dispatch/compound.cpp runs.

#include "ops/family.h"

namespace keel::ops::sparse {
void define() {
  Define(
      "_nested_from_padded _nested_tensor_from_mask _spdiags _to_sparse _to_sparse_bsc _to_sparse_bsr "
      "_to_sparse_csc _to_sparse_csr")
      .traits(kMakesCompound);
  Define(
      "_coalesced_ _dimI _dimV _nested_tensor_size _nested_tensor_storage_offsets _nested_tensor_strides "
      "_nnz _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors copy_sparse_to_sparse_ "
      "dense_dim is_coalesced resize_as_sparse_ sparse_dim sparse_resize_ sparse_resize_and_clear_")
      .traits(kOnAnyDevice);
  Define("_sparse_mm_reduce_impl _sparse_mm_reduce_impl_backward").traits(kCpuOnly);
  Define("_padded_dense_to_jagged_forward").traits(kReadsPart).depends_on_values(for_all_calls);
}

}  // namespace keel::ops::sparse
