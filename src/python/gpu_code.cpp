// Keeps a library that was compiled for NVIDIA's runtime from ending the process when it finds no GPU.

#include <dlfcn.h>
#include <link.h>

#include <csetjmp>
#include <ranges>

#include "core/backend.h"
#include "core/unsupported.h"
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
void intercept_exits(const std::string& path) {
  const std::unique_ptr<void, int (*)(void*)> handle(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  link_map* loaded = nullptr;
  if (handle && dlinfo(handle.get(), RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 &&
      std::ranges::count(calls_of(loaded->l_name), "exit") != 0) {
    redirect_calls(*new std::string(loaded->l_name), "turns an exit into keel.Unsupported",
                   {{{.symbol = "exit", .replacement = reinterpret_cast<void*>(exit_or_go_back)}}});
  }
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
    unsupported(name, " needs a real GPU, and tried to end the process without one. Keel runs no CUDA code.");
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
  module.def("intercept_exits", intercept_exits);
  module.def("call_without_exit", call_without_exit);
  module.def("is_device_memory", [](uintptr_t address) {
    return backend::initialized() && std::ranges::any_of(std::views::iota(0, backend::device_count()), [&](int index) {
             return backend::allocator(index).contains(std::bit_cast<const void*>(address));
           });
  });
}

}  // namespace keel::python
