// The functions that Inductor's code and its graph trees call, and that only PyTorch's CUDA build has.

#include <ATen/CachedTensorUtils.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "core/backend.h"
#include "python/bindings.h"

namespace keel::python {
namespace {

namespace py = pybind11;

// No dispatch mode sees this allocation on CUDA either.
at::Tensor allocate_strided(const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides,
                            at::ScalarType type) {
  const c10::impl::ExcludeDispatchKeyGuard below_python(c10::python_ks);
  return at::empty_strided(sizes, strides, at::TensorOptions(type).device(target().type));
}

at::Tensor view_storage(const py::dict& metadata, c10::Storage storage) {
  at::Tensor tensor = at::detail::make_tensor_base<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(target().dense),
      c10::scalarTypeToTypeMeta(metadata["dtype"].cast<at::ScalarType>()));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(metadata["size"].cast<std::vector<int64_t>>(),
                                                      metadata["stride"].cast<std::vector<int64_t>>(),
                                                      metadata["storage_offset"].cast<int64_t>());
  return tensor;
}

bool are_at_addresses(const py::list& tensors, const py::list& addresses, const std::vector<size_t>& indices) {
  return std::ranges::all_of(indices, [&](size_t index) {
    return reinterpret_cast<uintptr_t>(tensors[index].cast<at::Tensor>().data_ptr()) ==
           addresses[index].cast<uintptr_t>();
  });
}

// A handle is a storage's `_cdata`.
c10::StorageImpl& storage_of(uintptr_t handle) { return *std::bit_cast<c10::StorageImpl*>(handle); }

}  // namespace

void bind_inductor(py::module_& module) {
  module.def("allocate_strided", torch::wrap_pybind_function(allocate_strided));
  module.def("view_storage", view_storage);
  module.def("are_at_addresses", are_at_addresses);
  module.def("set_cached_tensors_enabled", at::caching::set_cached_tensors_enabled);
  module.def("owns_its_block", [](uintptr_t handle) {
    return storage_of(handle)._mutable_data_ptr_no_checks().get_context() != nullptr;
  });
  module.def("invalidate_storage", [](uintptr_t handle, std::string message) {
    storage_of(handle).release_data_and_set_meta_custom_data_ptr_error_msg_(std::move(message));
  });
  module.def("invalidate_tensor", [](const at::Tensor& tensor, std::string message) {
    tensor.unsafeGetTensorImpl()->release_storage_and_set_meta_custom_data_ptr_error_msg_(std::move(message));
  });
}

}  // namespace keel::python
