// Operators that make tensors or change their metadata, and so launch nothing.

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_nested_view_from_buffer_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>

#include "allocators/device_allocator.h"
#include "aten/registration.h"
#include "core/backend.h"
#include "core/sanitizing.h"
#include "core/unsupported.h"
#include "infer/shapes_only.h"
#include "plan/layout.h"

namespace keel::ops {
namespace {

using std::optional;

void note_unwritten(const c10::Storage& storage, size_t from) {
  if (g_unwritten != nullptr && t_watches_unwritten && storage.nbytes() > from && storage.data() != nullptr)
      [[unlikely]] {
    g_unwritten->add(Footprint(static_cast<const std::byte*>(storage.data()) + from, storage.nbytes() - from),
                     {.owner = backend::current_stream(storage.device().index()).actor(),
                      .size = storage.nbytes(),
                      .place = Place::here()});
  }
}

// Serves ATen's own tensor constructors once, on a given device, without making that device current.
class OneAllocation final : public c10::Allocator {
 public:
  OneAllocation(optional<at::Layout> layout, optional<at::Device> device, optional<bool> pin_memory)
      : device_(backend::checked_index(device.value_or(backend::torch_device(-1)))) {
    if (layout.value_or(at::kStrided) != at::kStrided) {
      unsupported("aten::empty with this layout", kUnsupportedLayout);
    }
    TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  }

  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on(backend::current_stream(device_), ShapesOnly::active() ? 0 : bytes);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    device_allocator().copy_data(to, from, bytes);
  }

  at::Tensor finish(at::TensorBase made) const {
    at::Tensor tensor(std::move(made));
    tensor.storage().unsafeGetStorageImpl()->set_allocator(&device_allocator());
    if (fills_new_memory()) [[unlikely]] {
      at::native::fill_empty_deterministic_(tensor);
    } else {
      note_unwritten(tensor.storage(), 0);
    }
    return tensor;
  }

  static bool fills_new_memory() {
    return at::globalContext().deterministicAlgorithms() && at::globalContext().deterministicFillUninitializedMemory();
  }

 private:
  int device_;
};

at::Tensor empty(at::IntArrayRef size, optional<at::ScalarType> dtype, optional<at::Layout> layout,
                 optional<at::Device> device, optional<bool> pin_memory, optional<at::MemoryFormat> format) {
  OneAllocation allocation(layout, device, pin_memory);
  return allocation.finish(at::detail::empty_generic(size, &allocation, c10::DispatchKeySet(profile().dense),
                                                     c10::dtype_or_default(dtype), format));
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, optional<at::ScalarType> dtype,
                         optional<at::Layout> layout, optional<at::Device> device, optional<bool> pin_memory) {
  OneAllocation allocation(layout, device, pin_memory);
  return allocation.finish(at::detail::empty_strided_generic(
      size, stride, &allocation, c10::DispatchKeySet(profile().dense), c10::dtype_or_default(dtype)));
}

// ATen's own kernel gives the tensor the CPU's dispatch key, whatever its device.
at::Tensor zero_tensor(at::IntArrayRef size, optional<at::ScalarType> dtype, optional<at::Layout> /*layout*/,
                       optional<at::Device> device, optional<bool> /*pin_memory*/) {
  const int index = backend::checked_index(device.value_or(backend::torch_device(-1)));
  at::native::ZeroTensorAllocator allocator(backend::torch_device(index));
  at::TensorBase tensor =
      at::detail::empty_generic(size, &allocator, c10::DispatchKeySet({profile().dense, c10::DispatchKey::ZeroTensor}),
                                c10::dtype_or_default(dtype), std::nullopt);
  tensor.storage().unsafeGetStorageImpl()->set_allocator(&device_allocator());  // The storage outlives the other.
  return tensor;
}

// Like CUDA's, it leaves the strides alone if the sizes are the same and no strides are given.
void reshape_in_place(const at::Tensor& self, at::IntArrayRef size, at::IntArrayRef stride) {
  at::detail::check_size_nonnegative(size);
  if (stride.data() != nullptr) {
    Layout::Resize({self.scalar_type(), size, stride}, self).commit();
  } else if (self.sizes() != size) {
    at::detail::computeStorageNbytesContiguous(size, self.itemsize());  // It throws on overflow.
    Layout::Resize({self.scalar_type(), size}, self).commit();
  }
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size, optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", at::MemoryFormat::Preserve);
  if (ShapesOnly::active()) {
    throw ShapesOnly::NeedsValues();
  }
  const size_t old_bytes = self.storage().nbytes();
  reshape_in_place(self, size, {});
  if (format) {
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  if (OneAllocation::fills_new_memory()) {
    at::native::fill_resize_deterministic_(self, static_cast<int64_t>(old_bytes));
  } else {
    note_unwritten(self.storage(), old_bytes);
  }
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the signature is ATen's.
}

at::Tensor& set_storage(at::Tensor& self, at::Storage storage, int64_t offset, at::IntArrayRef size,
                        at::IntArrayRef stride) {
  at::native::checkSetStorage(self, std::move(storage), offset, size, stride);
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  reshape_in_place(self, size, stride);
  return self;
}

at::Tensor& set_empty(at::Tensor& self) {
  const at::Tensor nothing = empty({0}, self.scalar_type(), {}, self.device(), {}, {});
  return set_storage(self, nothing.storage(), 0, nothing.sizes(), nothing.strides());
}

// Without this, Module.to() makes new parameters in place of moving them, which unties shared weights.
bool has_compatible_shallow_copy_type(const at::Tensor& self, const at::Tensor& from) {
  const auto is_plain = [](const at::Tensor& tensor) {
    return (tensor.is_cpu() || profile().owns(tensor.device())) && tensor.key_set().has(c10::DispatchKey::Dense);
  };
  return (is_plain(self) && is_plain(from)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

// NOLINTNEXTLINE(misc-const-correctness): the signature is ATen's.
void record_stream(at::Tensor& self, at::Stream stream) {
  device_allocator().recordStream(self.storage().data_ptr(), stream);
}

}  // namespace

void register_tensor_operators(torch::Library& aten) {
  aten.impl("empty.memory_format", TORCH_FN(empty));
  aten.impl("empty_strided", TORCH_FN(empty_strided));
  aten.impl("_efficientzerotensor", TORCH_FN(zero_tensor));

  aten.impl("view", TORCH_FN(at::native::view));
  aten.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  aten.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  aten.impl("_nested_view_from_buffer", TORCH_FN(at::native::_nested_view_from_buffer));
  aten.impl("unfold", TORCH_FN(at::native::unfold));
  aten.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  aten.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));

  aten.impl("resize_", TORCH_FN(resize));
  aten.impl("set_", TORCH_FN(set_empty));
  aten.impl("set_.source_Storage", TORCH_FN(at::native::set_));
  aten.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  aten.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  aten.impl("is_set_to", TORCH_FN(at::native::is_set_to));

  aten.impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
  aten.impl("record_stream", TORCH_FN(record_stream));
}

}  // namespace keel::ops
