#pragma once

namespace keel::observers {

// From now on the host waits after each kernel and copy, so that an error is raised by the call that caused it.
void start_launch_blocking();

}  // namespace keel::observers
