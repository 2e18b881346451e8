// What the Ascend persona cannot do from Python. torch_keel/_torch_npu has the rest.

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <torch/csrc/utils/pybind.h>

#include "allocators/device_allocator.h"
#include "core/backend.h"
#include "core/run_now.h"
#include "plan/plan_cache.h"
#include "python/bindings.h"
#include "runtime/process.h"
#include "targets/npu/types.h"

namespace keel::python {
namespace {

namespace py = pybind11;

// As Ascend's does, its free waits for the device, since no allocator orders this memory.
at::Tensor on_host_memory(const at::Tensor& like, const std::vector<int64_t>& sizes) {
  const auto memory = std::make_shared<at::Tensor>(at::empty(sizes, like.options().device(c10::kCPU)));
  const auto release = [memory, &device = backend::device(like.device().index())](void* /*data*/) {
    if (!process::forked()) {
      drain_quietly(device);
    }
  };
  return at::for_blob(memory->data_ptr(), sizes)
      .deleter(release)
      .options(like.options())
      .target_device(like.device())
      .make_tensor();
}

}  // namespace

void bind_npu(py::module_& module) {
  module.def("erase_stream", [](const at::Tensor& tensor, c10::Stream stream) {
    erase_stream(tensor.storage().data_ptr(), backend::unwrap(stream));
  });
  module.def("on_host_memory", on_host_memory);
  module.def("is_jit_compile_on", npu::is_jit_compile_on);
  module.def("set_jit_compile", [](bool is_on) {
    npu::set_jit_compile(is_on);
    ops::plan_cache::clear();
  });
}

}  // namespace keel::python
