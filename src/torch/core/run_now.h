#pragma once

#include <c10/util/FunctionRef.h>

#include "commands/work.h"
#include "core/access.h"

namespace keel {

// Work that needs the calling thread.
struct Immediate {
  // This says how the caller first waits for the stream.
  enum Wait : uint8_t {
    kAsCudaDoes,  // The program may rely on it for order, and gets the stream's errors.
    kInDriver,    // It is the same, but CUDA waits inside its driver, where the sync debug mode does not see it.
    kKeelOnly,    // CUDA would not wait, so it orders nothing.
    kContinues,   // The work is the rest of a call that has just waited, and is not counted again.
    kNone,        // The function reads the host's memory, and queues the rest.
  };

  Label label;
  Wait wait;
  Task::Runner runner;
  Accesses accesses;
  std::string_view reported_as = label.name;
  std::function<std::shared_ptr<sanitizer::Dataflow>()> dataflow = nullptr;
};

// The function finds its memory at the submission's addresses.
void run_now(Stream& stream, const Immediate& work, c10::function_ref<void(const Submission&)> run);

}  // namespace keel
