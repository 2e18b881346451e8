// Making, viewing and resizing tensors. None of these touches data.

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
#include "commands/memory_commands.h"
#include "core/backend.h"
#include "core/unsupported.h"
#include "infer/shapes_only.h"
#include "ops/family.h"
#include "targets/npu/formats.h"

namespace keel::ops::tensors {
namespace {

// Compiled graphs call this for UntypedStorage.resize_().
void resize_storage_bytes(const c10::OperatorHandle& /*handle*/, torch::jit::Stack* stack) {
  const int64_t bytes = torch::jit::pop(*stack).toInt();
  resize_storage(torch::jit::pop(*stack).toTensor().storage(), bytes);
}

void uninitialize(const c10::Storage& storage, size_t from) {
  if (has_observers() && storage.nbytes() > from && storage.data() != nullptr) [[unlikely]] {
    submit(
        Uninitialize({static_cast<const std::byte*>(storage.data()) + from, storage.nbytes() - from}, storage.nbytes()),
        &backend::current_stream(storage.device().index()));
  }
}

// Serves ATen's own tensor constructors once, on a given device, without making that device current.
class OneAllocation final : public c10::Allocator {
 public:
  OneAllocation(std::optional<at::Layout> layout, std::optional<at::Device> device, std::optional<bool> pin_memory)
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
      uninitialize(tensor.storage(), 0);
    }
    return tensor;
  }

  static bool fills_new_memory() {
    return at::globalContext().deterministicAlgorithms() && at::globalContext().deterministicFillUninitializedMemory();
  }

 private:
  int device_;
};

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                 std::optional<at::Device> device, std::optional<bool> pin_memory,
                 std::optional<at::MemoryFormat> format) {
  OneAllocation allocation(layout, device, pin_memory);
  return allocation.finish(at::detail::empty_generic(size, &allocation, c10::DispatchKeySet(target().dense),
                                                     c10::dtype_or_default(dtype), format));
}

at::Tensor empty_on_npu(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                        std::optional<at::Device> device, std::optional<bool> pin_memory, npu::Format format) {
  npu::check_format_of_new_tensor(format);
  return empty(size, dtype, layout, device, pin_memory, format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout> layout, std::optional<at::Device> device,
                         std::optional<bool> pin_memory) {
  OneAllocation allocation(layout, device, pin_memory);
  return allocation.finish(at::detail::empty_strided_generic(
      size, stride, &allocation, c10::DispatchKeySet(target().dense), c10::dtype_or_default(dtype)));
}

// ATen's own kernel gives the tensor the CPU's dispatch key, whatever its device.
at::Tensor zero_tensor(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                       std::optional<at::Device> device, std::optional<bool> /*pin_memory*/) {
  const int index = backend::checked_index(device.value_or(backend::torch_device(-1)));
  at::native::ZeroTensorAllocator allocator(backend::torch_device(index));
  at::TensorBase tensor =
      at::detail::empty_generic(size, &allocator, c10::DispatchKeySet({target().dense, c10::DispatchKey::ZeroTensor}),
                                c10::dtype_or_default(dtype), std::nullopt);
  tensor.storage().unsafeGetStorageImpl()->set_allocator(&device_allocator());  // The storage outlives `allocator`.
  return tensor;
}

// As on CUDA, the strides stay as they are if the sizes are the same and no strides are given.
void reshape_in_place(const at::Tensor& self, at::IntArrayRef size, at::IntArrayRef stride) {
  at::detail::check_size_nonnegative(size);
  if (stride.data() != nullptr) {
    Layout::Resize({self.scalar_type(), size, stride}, self).commit();
  } else if (self.sizes() != size) {
    at::detail::computeStorageNbytesContiguous(size, self.itemsize());  // It throws on overflow.
    Layout::Resize({self.scalar_type(), size}, self).commit();
  }
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size, std::optional<at::MemoryFormat> format) {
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
    uninitialize(self.storage(), old_bytes);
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
    return (tensor.is_cpu() || target().owns(tensor.device())) && tensor.key_set().has(c10::DispatchKey::Dense);
  };
  return (is_plain(self) && is_plain(from)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

// NOLINTNEXTLINE(misc-const-correctness): the signature is ATen's.
void record_stream(at::Tensor& self, at::Stream stream) {
  device_allocator().recordStream(self.storage().data_ptr(), stream);
}

}  // namespace

void define() {
  Define("is_pinned is_same_size").traits(kOnAnyDevice);
  Define("empty_like").traits(kOnAnyDevice).on(kNpu).kernel<npu::empty_like>();
  Define("empty")
      .traits(kOnAnyDevice | kTouchesNoData)
      .kernel<empty>("memory_format")
      .on(kNpu)
      .kernel<empty_on_npu>("memory_format");
  Define("resize_").traits(kOnAnyDevice | kTouchesNoData).kernel<resize>();
  Define("is_set_to").traits(kTouchesNoData).kernel<at::native::is_set_to>();
  Define("empty_strided").traits(kTouchesNoData).kernel<empty_strided>();
  Define("set_")
      .traits(kTouchesNoData)
      .kernel<set_empty>()
      .kernel<at::native::set_>("source_Storage")
      .kernel<set_storage>("source_Storage_storage_offset")
      .kernel<at::native::set_tensor_>("source_Tensor");
  Define("_efficientzerotensor").traits(kTouchesNoData).kernel<zero_tensor>();
  Define("inductor::resize_storage_bytes_").on(kCuda).kernel<resize_storage_bytes>();
  Define("view").kernel<at::native::view>();
  Define("as_strided").kernel<at::native::as_strided_tensorimpl>();
  Define("_reshape_alias").kernel<at::native::_reshape_alias>();
  Define("_nested_view_from_buffer").kernel<at::native::_nested_view_from_buffer>();
  Define("unfold").kernel<at::native::unfold>();
  Define("view_as_real").kernel<at::native::view_as_real>();
  Define("view_as_complex").kernel<at::native::view_as_complex>();
  Define("_has_compatible_shallow_copy_type").kernel<has_compatible_shallow_copy_type>();
  Define("record_stream").kernel<record_stream>();
}

}  // namespace keel::ops::tensors
