// Libraries with CUDA code: serving those that call Keel's runtime, and keeping the others from ending the process when
// they find no GPU.

#include <dlfcn.h>
#include <link.h>

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>

#include <csetjmp>
#include <ranges>

#include "core/backend.h"
#include "core/unsupported.h"
#include "extensions/extensions.h"
#include "python/bindings.h"
#include "runtime/redirect.h"

namespace keel::python {
namespace {

namespace py = pybind11;

constinit thread_local sigjmp_buf* t_way_back = nullptr;

// exit() is declared not to throw, so no exception could pass its callers.
[[noreturn]] void exit_or_go_back(int status) {
  if (t_way_back != nullptr) {
    siglongjmp(*t_way_back, 1);
  }
  std::fputs("keel: a library that needs a real GPU has ended the process. Keel does not support its CUDA code.\n",
             stderr);
  std::exit(status);  // NOLINT(concurrency-mt-unsafe)
}

// The loader may know the library by another path, as when this one is a link.
std::string loaded_path_of(const std::string& path) {
  const std::unique_ptr<void, int (*)(void*)> handle(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  link_map* loaded = nullptr;
  return handle && dlinfo(handle.get(), RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : "";
}

void intercept_exits(const std::string& path) {
  if (const std::string loaded = loaded_path_of(path);
      !loaded.empty() && std::ranges::count(calls_of(loaded), "exit") != 0) {
    redirect_calls(*new std::string(loaded), "turns an exit into keel.Unsupported",
                   {{{.symbol = "exit", .replacement = reinterpret_cast<void*>(exit_or_go_back)}}});
  }
}

bool calls_keels_runtime(const std::string& path) {
  const std::string loaded = loaded_path_of(path);
  return !loaded.empty() && calls_function(loaded, "__cudaRegisterFatBinary");
}

void serve_extensions(const std::string& library, const py::object& model, int version) {
  const auto number = [&](const char* name, double unit = 1) {
    return static_cast<int64_t>(model.attr(name).cast<double>() * unit);
  };
  extensions::serve(library,
                    {.name = model.attr("name").cast<std::string>(),
                     .uuid = {},
                     .memory = 0,
                     .capability = number("capability"),
                     .multiprocessors = number("sms"),
                     .threads_per_multiprocessor = number("threads_per_sm"),
                     .shared_bytes_per_multiprocessor = number("shared_kib_per_sm", 1024),
                     .most_shared_bytes = number("shared_kib_per_block", 1024),
                     .l2_bytes = number("l2_mib", 1024 * 1024),
                     .clock_khz = number("clock_mhz", 1000),
                     .memory_clock_khz = number("memory_clock_mhz", 1000),
                     .memory_bus_bits = number("memory_bus_bits"),
                     .pci_bus = 0},
                    version);
}

// No exception can pass through ctypes, so a refusal waits until the function has returned.
py::object call_through_c(const py::handle& function, const py::tuple& arguments) {
  py::object result;
  extensions::deferring_refusals([&] { result = function(*arguments); });
  return result;
}

// `function` must lead to the library through C alone, as one of ctypes does, since the jump unwinds nothing.
py::object call_without_exit(const py::handle& function, const py::tuple& arguments, const std::string& name) {
  PyThreadState* const state = PyThreadState_Get();
  sigjmp_buf way_back;
  sigjmp_buf* const outer = std::exchange(t_way_back, &way_back);
  if (sigsetjmp(way_back, 0) != 0) {
    t_way_back = outer;
    if (PyGILState_Check() == 0) {
      PyEval_RestoreThread(state);
    }
    unsupported(name, " needs a real GPU, and tried to end the process without one.");
  }
  PyObject* const result = PyObject_CallObject(function.ptr(), arguments.ptr());
  t_way_back = outer;
  if (result == nullptr) {
    throw py::error_already_set();
  }
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace

void bind_gpu_code(py::module_& module) {
  module.def("serve_extensions", serve_extensions);
  module.def("take_over_cuda", extensions::take_over_cuda);
  module.def("calls_keels_runtime", calls_keels_runtime);
  module.def("call_through_c", torch::wrap_pybind_function(call_through_c));
  module.def("unread_cuda_error", extensions::unread_error);
  module.def("stream_handle", [](int device, int id) {
    return reinterpret_cast<uintptr_t>(extensions::handle_of({.device = device, .id = id}));
  });
  module.def("stream_of_handle", [](uintptr_t handle, int device) {
    const cuda_api::StreamId stream = extensions::stream_of(std::bit_cast<void*>(handle), device);
    return std::pair(stream.id, stream.device);
  });
  module.def("intercept_exits", intercept_exits);
  module.def("call_without_exit", call_without_exit);
  module.def("is_device_memory", [](uintptr_t address) {
    return backend::initialized() && std::ranges::any_of(std::views::iota(0, backend::device_count()), [&](int index) {
             return backend::allocator(index).contains(std::bit_cast<const void*>(address));
           });
  });
}

}  // namespace keel::python
