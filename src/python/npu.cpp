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
#include "runtime/shared_event.h"
#include "targets/npu/types.h"

namespace keel::python {
namespace {

namespace py = pybind11;

template <void (SharedEvent::*action)(Stream&) const>
void act_on_stream(const SharedEvent& event, c10::Stream stream) {
  const auto queue = [event](const Submission& submission) { (event.*action)(submission.stream()); };
  enqueue(backend::unwrap(stream),
          Task({.name = "an event between processes", .kind = Command::kDelay}, Task::kDevice, {}, queue));
}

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

py::bytes handle_of(const SharedEvent& event) {
  return {reinterpret_cast<const char*>(&event.address()), sizeof(FileAddress)};
}

SharedEvent event_of(std::string_view handle) {
  std::array<char, sizeof(FileAddress)> bytes{};
  TORCH_CHECK_VALUE(handle.size() == bytes.size(), "This is not an event's handle: it has ", handle.size(),
                    " bytes, not ", bytes.size());
  std::ranges::copy(handle, bytes.begin());
  return SharedEvent(std::bit_cast<FileAddress>(bytes));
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
  py::class_<SharedEvent>(module, "SharedEvent", py::module_local())
      .def(py::init())
      .def(py::init(&event_of))
      .def("handle", handle_of)
      .def("record", act_on_stream<&SharedEvent::record>)
      .def("block", act_on_stream<&SharedEvent::block>)
      .def("query", &SharedEvent::query)
      .def("synchronize", &SharedEvent::synchronize);
}

}  // namespace keel::python
