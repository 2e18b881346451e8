// _keel_boot._exit_status. Python's own exit handlers can neither see the status nor change it.

#include <Python.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace {

int g_replacement = 0;

void replace(int status, void* /*argument*/) {
  if (status % 256 == 0) {
    std::fflush(nullptr);
    std::_Exit(g_replacement);
  }
}

PyObject* replace_success(PyObject* /*module*/, PyObject* arguments) {
  if (PyArg_ParseTuple(arguments, "i", &g_replacement) == 0) {
    return nullptr;
  }
  on_exit(replace, nullptr);
  Py_RETURN_NONE;
}

std::array g_methods{PyMethodDef{"replace_success", replace_success, METH_VARARGS, nullptr}, PyMethodDef{}};

PyModuleDef g_module{
    PyModuleDef_HEAD_INIT, "_exit_status", nullptr, -1, g_methods.data(), nullptr, nullptr, nullptr, nullptr};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes the name.
PyMODINIT_FUNC PyInit__exit_status() { return PyModule_Create(&g_module); }
