#include "plan/layout.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/strides.h>

#include "allocators/device_allocator.h"
#include "core/target.h"

namespace keel::ops {
namespace {

bool has_plain_strides(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  int64_t expected = 1;
  for (size_t dim = sizes.size(); dim-- > 0; expected *= sizes[dim]) {
    if (strides[dim] != expected) {
      return false;
    }
  }
  return sizes.size() < 4;
}

c10::Storage make_storage(c10::DataPtr data, size_t bytes, c10::Allocator* allocator) {
  return c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), static_cast<int64_t>(bytes),
                                               std::move(data), allocator, /*resizable=*/true);
}

// A new TensorImpl's flags are those of a contiguous tensor that is not channels-last. For such a layout that leaves
// two protected members to set, and spares a launch working the flags out.
struct TensorImplAccess : c10::TensorImpl {
  static void set_contiguous(c10::TensorImpl& impl, const Layout& layout) {
    auto& shape = impl.*&TensorImplAccess::sizes_and_strides_;
    shape.resize(layout.sizes.size());
    int64_t count = 1;
    for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
      count *= shape.size_at_unchecked(dim) = layout.sizes[dim];
      shape.stride_at_unchecked(dim) = layout.strides[dim];
    }
    impl.*& TensorImplAccess::numel_ = count;
  }
};

[[gnu::always_inline]] inline at::Tensor make_tensor(const Layout& layout, c10::Storage storage, c10::DispatchKey key,
                                                     int64_t offset) {
  auto impl = c10::make_intrusive<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key),
                                                   c10::scalarTypeToTypeMeta(layout.dtype));
  if (layout.is_plain && offset == 0) [[likely]] {
    TensorImplAccess::set_contiguous(*impl, layout);
  } else {
    impl->set_sizes_and_strides(layout.sizes, layout.strides, offset);
  }
  if (layout.conjugate || layout.negative) [[unlikely]] {
    impl->_set_conj(layout.conjugate);
    impl->_set_neg(layout.negative);
  }
  return at::Tensor(std::move(impl));
}

}  // namespace

Layout::Layout(c10::ScalarType dtype, c10::IntArrayRef sizes, c10::IntArrayRef strides)
    : dtype(dtype),
      dense(Footprint(nullptr, 1, sizes, strides).dense()),
      is_plain(has_plain_strides(sizes, strides)),
      span(at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(dtype))),
      sizes(sizes),
      strides(strides) {}

Layout::Layout(c10::ScalarType dtype, c10::IntArrayRef sizes) : Layout(dtype, sizes, c10::contiguous_strides(sizes)) {}

Layout::Layout(const at::TensorBase& tensor)
    : dtype(tensor.scalar_type()),
      conjugate(tensor.is_conj()),
      negative(tensor.is_neg()),
      wrapped_number(tensor.unsafeGetTensorImpl()->is_wrapped_number()),
      dense(tensor.is_non_overlapping_and_dense()),
      is_plain(has_plain_strides(tensor.sizes(), tensor.strides())),
      span(span_of(tensor)),
      sizes(tensor.sizes()),
      strides(tensor.strides()) {}

bool Layout::describes(const at::TensorBase& tensor) const {
  if (tensor.scalar_type() != dtype || tensor.sizes() != c10::IntArrayRef(sizes) || tensor.is_conj() != conjugate ||
      tensor.is_neg() != negative) {
    return false;
  }
  const c10::IntArrayRef actual = tensor.strides();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (actual[dim] != strides[dim] && sizes[dim] != 1 && span != 0) {
      return false;
    }
  }
  return true;
}

[[gnu::flatten]] at::Tensor Layout::allocate(Stream& stream, size_t at_least) const {
  const size_t bytes = std::max(span, at_least);
  return make_tensor(*this, make_storage(allocate_on(stream, bytes), bytes, &device_allocator()), target().dense, 0);
}

Layout::Resize::Resize(Layout layout, const at::TensorBase& tensor)
    : layout_(std::move(layout)),
      tensor_(tensor.unsafeGetTensorImpl()),
      bytes_((tensor.storage_offset() * tensor.itemsize()) + layout_.span) {
  if (layout_.span != 0 && bytes_ > tensor.storage().nbytes()) {
    block_ = allocate_for(*tensor.storage().unsafeGetStorageImpl(), bytes_);
  }
}

void Layout::Resize::commit() {
  // Another tensor of the same storage may have grown it since.
  if (block_ && bytes_ > tensor_->storage().nbytes()) {
    move_storage(*tensor_->storage().unsafeGetStorageImpl(), std::move(block_), bytes_);
  }
  tensor_->set_sizes_and_strides(layout_.sizes, layout_.strides);
}

at::Tensor Layout::cpu_view(c10::Storage storage, size_t offset) const {
  at::Tensor view = make_tensor(*this, std::move(storage), c10::DispatchKey::CPU,
                                static_cast<int64_t>(offset / c10::elementSize(dtype)));
  if (wrapped_number) {
    view.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  return view;
}

at::Tensor Layout::cpu_view(void* data) const { return cpu_view(borrowed_storage(data, span), 0); }

void Layout::store(const at::Tensor& tensor, void* data) const {
  if (span == 0) {
    return;
  }
  // copy_() refuses to write to an expanded tensor, so each repeated element is written once.
  at::Tensor to = cpu_view(data);
  at::Tensor from = tensor;
  for (int64_t dim = 0; dim < to.dim(); ++dim) {
    if (to.stride(dim) == 0) {
      to = to.narrow(dim, 0, 1);
      from = from.narrow(dim, 0, 1);
    }
  }
  to.copy_(from);
}

size_t span_of(const at::TensorBase& tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
}

c10::Storage borrowed_storage(void* data, size_t bytes) {
  return make_storage(c10::DataPtr(data, c10::kCPU), bytes, c10::GetCPUAllocator());
}

void raise_small_storage(const c10::TensorImpl& impl, size_t needed) {
  const c10::Storage& storage = impl.storage();
  TORCH_CHECK(false, "A tensor of shape ", impl.sizes(), " needs ", needed, " bytes of storage, but has ",
              storage.data() != nullptr ? storage.nbytes() : 0, ". Was its storage resized or freed?");
}

}  // namespace keel::ops
