// keel._boot._exit_status. Python's own exit handlers can neither see the status nor change it.

#include <Python.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <tuple>

namespace {

struct ExitOverrides {
  pid_t process = 0;
  int in_place_of_success = 0;
  bool forgives = false;
  std::string path;
  std::string note;
};

void on_process_exit(int status, void* argument);

// A forked child starts with no overrides. They are never destroyed, since they are needed last.
ExitOverrides& overrides() {
  static ExitOverrides* const kept = [] {
    on_exit(on_process_exit, nullptr);
    return new ExitOverrides;
  }();
  if (kept->process != getpid()) {
    *kept = {};
    kept->process = getpid();
  }
  return *kept;
}

int settled(int status) {
  const ExitOverrides& wished = overrides();
  if (status % 256 == 0 || wished.forgives) {
    return wished.in_place_of_success;
  }
  if (const int file = open(wished.path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC); file >= 0) {
    std::ignore = write(file, wished.note.data(), wished.note.size());
    close(file);
  }
  return status;
}

void on_process_exit(int status, void* /*argument*/) {
  if (const int other = settled(status); other != status) {
    std::fflush(nullptr);
    std::_Exit(other);
  }
}

PyObject* replace_success(PyObject* /*module*/, PyObject* arguments) {
  return PyArg_ParseTuple(arguments, "i", &overrides().in_place_of_success) != 0 ? Py_NewRef(Py_None) : nullptr;
}

PyObject* forgive_failure(PyObject* /*module*/, PyObject* /*arguments*/) {
  overrides().forgives = true;
  Py_RETURN_NONE;
}

PyObject* append_on_failure(PyObject* /*module*/, PyObject* arguments) {
  const char* path = nullptr;
  PyObject* note = nullptr;
  if (PyArg_ParseTuple(arguments, "yS", &path, &note) == 0) {
    return nullptr;
  }
  overrides().path = path;
  overrides().note.assign(PyBytes_AsString(note), PyBytes_Size(note));
  Py_RETURN_NONE;
}

// os._exit() needs this, since it runs no handler.
PyObject* settle(PyObject* /*module*/, PyObject* arguments) {
  int status = 0;
  return PyArg_ParseTuple(arguments, "i", &status) != 0 ? PyLong_FromLong(settled(status)) : nullptr;
}

constexpr PyMethodDef method(const char* name, PyCFunction function) noexcept {
  return {.ml_name = name, .ml_meth = function, .ml_flags = METH_VARARGS, .ml_doc = nullptr};
}

constinit std::array g_methods{method("replace_success", replace_success), method("forgive_failure", forgive_failure),
                               method("append_on_failure", append_on_failure), method("settle", settle), PyMethodDef{}};

PyModuleDef g_module{.m_base = PyModuleDef_HEAD_INIT,
                     .m_name = "_exit_status",
                     .m_doc = nullptr,
                     .m_size = -1,
                     .m_methods = g_methods.data(),
                     .m_slots = nullptr,
                     .m_traverse = nullptr,
                     .m_clear = nullptr,
                     .m_free = nullptr};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes the name.
PyMODINIT_FUNC PyInit__exit_status() { return PyModule_Create(&g_module); }
