#pragma once

namespace keel::python {

// Makes every wait in Keel release the GIL, and lets Ctrl-C interrupt those of the main thread.
void install_waiter(unsigned long main_thread);

}  // namespace keel::python
