#pragma once

#include <Python.h>

#if PY_MINOR_VERSION == 10
#include <frameobject.h>
#else
#define Py_BUILD_CORE
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif
#undef Py_BUILD_CORE
#endif

#if PY_MINOR_VERSION > 14 || defined(Py_GIL_DISABLED)
#error "Keel does not know this Python's frames"
#endif

// A thread's frames stand still while it is in a call, so it can read them without the GIL. Python has no public way to
// do that, and this is the only file that knows their layout.
namespace keel::python {

struct RunningFrame {
  PyCodeObject* code;
  int offset;  // The instruction is this many bytes into the code. PyCode_Addr2Line() takes it.
};

// This goes from the innermost frame out, until `visit` returns true. The thread must be the calling one.
template <class Visit>
void for_each_running_frame(const PyThreadState& thread, const Visit& visit) {
#if PY_MINOR_VERSION == 10
  for (const PyFrameObject* frame = thread.frame; frame != nullptr; frame = frame->f_back) {
    if (visit(RunningFrame{.code = frame->f_code, .offset = 2 * frame->f_lasti})) {
      return;
    }
  }
#else
#if PY_MINOR_VERSION <= 12
  const _PyInterpreterFrame* frame = thread.cframe->current_frame;
#else
  const _PyInterpreterFrame* frame = thread.current_frame;
#endif
  for (; frame != nullptr; frame = frame->previous) {
    // The interpreter's own frames have later owners, and no code of the program's.
    if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) {
      continue;
    }
#if PY_MINOR_VERSION <= 12
    PyCodeObject* code = frame->f_code;
    const void* instruction = frame->prev_instr;
#elif PY_MINOR_VERSION == 13
    auto* code = reinterpret_cast<PyCodeObject*>(frame->f_executable);
    const void* instruction = frame->instr_ptr;
#else
    auto* code = reinterpret_cast<PyCodeObject*>(frame->f_executable.bits & ~uintptr_t{3});  // These bits are tags.
    const void* instruction = frame->instr_ptr;
#endif
    const auto offset = static_cast<int>(static_cast<const char*>(instruction) - code->co_code_adaptive);
    // A frame that has not reached its first line is not one yet.
    const bool has_begun = frame->owner == FRAME_OWNED_BY_GENERATOR || offset >= 2 * code->_co_firsttraceable;
    if (has_begun && visit(RunningFrame{.code = code, .offset = offset})) {
      return;
    }
  }
#endif
}

}  // namespace keel::python
