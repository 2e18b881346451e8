#pragma once

namespace keel::python {

// Makes every wait in Keel release the GIL, and lets Ctrl-C interrupt those of the main thread and of its backward().
void install_waiter(unsigned long main_thread);

// Returns false once the interpreter is shutting down.
bool python_is_alive();

// Returns whether this thread is in an `except` or `finally` block that a KeyboardInterrupt led to.
bool is_handling_ctrl_c();

// Returns the same for any exception.
bool is_handling_an_error();

}  // namespace keel::python
