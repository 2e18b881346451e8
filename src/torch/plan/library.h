#pragma once

#include "core/backend.h"
#include "plan/record.h"

// What launching needs of a kernel library. The routing layer implements it.
namespace keel::ops {

class LibraryKernel {
 public:
  virtual ~LibraryKernel() = default;

  // Takes the rest of a record, after its plan and stream. Returns false if the library declines the call.
  virtual bool run(const Plan& plan, Record::Reader record, Stream& stream) const = 0;
};

class Library {
 public:
  // If this is true, the library is called at the launch, and otherwise on the stream's thread.
  static bool queues_its_own_work() { return backend::driver().stream_native != nullptr; }

  virtual ~Library() = default;

  // Returns null if the library has no function for the plan.
  virtual const LibraryKernel* find(const Plan& plan) const = 0;
};

// It is null without KEEL_KERNELS, is set at activation and is never destroyed.
inline const Library* g_library = nullptr;

}  // namespace keel::ops
