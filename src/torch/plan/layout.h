#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

#include "runtime/footprint.h"
#include "runtime/stream.h"

namespace keel::ops {

// This text follows an operator's name in an error.
inline constexpr const char* kUnsupportedLayout =
    " is not available: Keel has no quantized or oneDNN tensors, nor this operator for sparse ones. Keep this tensor "
    "on "
    "the CPU, or make it dense first.";

// All that there is to know about a tensor except where its data is.
struct Layout {
  Layout(c10::ScalarType dtype, c10::IntArrayRef sizes, c10::IntArrayRef strides);
  Layout(c10::ScalarType dtype, c10::IntArrayRef sizes);  // The layout is contiguous.
  explicit Layout(const at::TensorBase& tensor);

  // Returns true if the tensor's elements lie where this layout puts them, and mean the same.
  bool describes(const at::TensorBase& tensor) const;

  // Its storage may be given more room than it needs.
  at::Tensor allocate(Stream& stream, size_t at_least = 0) const;

  class Resize;

  Footprint footprint(const void* data) const {
    return dense ? Footprint(data, span) : Footprint(data, c10::elementSize(dtype), sizes, strides);
  }

  // Returns a CPU tensor that begins `offset` bytes into the storage.
  at::Tensor cpu_view(c10::Storage storage, size_t offset) const;

  // Returns a CPU tensor over memory that it does not own.
  at::Tensor cpu_view(void* data) const;

  // Writes a CPU tensor of these sizes to `data`, in this layout.
  void store(const at::Tensor& tensor, void* data) const;

  c10::ScalarType dtype;
  bool conjugate = false;
  bool negative = false;
  bool wrapped_number = false;
  bool dense;     // A dense layout has no gaps.
  bool is_plain;  // It is contiguous, with too few dimensions to be channels-last.
  size_t span;    // This counts the bytes from the first element to the end of the last.
  c10::DimVector sizes;
  c10::DimVector strides;
};

// Gives a device tensor a layout's sizes and strides, and storage enough. Only making it can run out of memory, and
// only commit() changes the tensor.
class Layout::Resize {
 public:
  Resize(Layout layout, const at::TensorBase& tensor);
  void commit();

 private:
  Layout layout_;
  c10::TensorImpl* tensor_;
  size_t bytes_;
  c10::DataPtr block_;  // It is null if the storage is large enough.
};

size_t span_of(const at::TensorBase& tensor);

// Returns a CPU storage over memory that it does not own. Resizing it moves it to memory that it does.
c10::Storage borrowed_storage(void* data, size_t bytes);

[[noreturn]] void raise_small_storage(const c10::TensorImpl& impl, size_t needed);

// Returns the address of the first element. It throws if the storage is too small for `span` bytes from there, as it is
// after being resized to nothing.
inline void* checked_address(const at::TensorBase& tensor, size_t span, bool written) {
  if (span == 0) {
    return nullptr;
  }
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  c10::StorageImpl& storage = *impl.storage().unsafeGetStorageImpl();
  const size_t offset = impl.storage_offset() != 0 ? impl.storage_offset() * impl.dtype().itemsize() : 0;
  // Only a write may ask for mutable data, which ends copy-on-write sharing.
  void* base = written ? storage.mutable_data() : const_cast<void*>(storage.data());
  if (base == nullptr || offset + span > storage.nbytes()) [[unlikely]] {
    raise_small_storage(impl, offset + span);
  }
  return static_cast<std::byte*>(base) + offset;
}

}  // namespace keel::ops
