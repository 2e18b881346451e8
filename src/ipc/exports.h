// Lets other processes map the host driver's memory, as CUDA's handles between processes do. It knows no PyTorch.
//
// Ordering: exporting waits for no stream. A thread that writes the pages meanwhile is held until they have moved.
// Lifetime: pages stay exported until their process unmaps them. An import keeps its pages when that process ends.
// Failure: an export throws std::system_error. An import of memory whose process has ended is not open.

#pragma once

#include <span>

#include "runtime/shared_file.h"

namespace keel::ipc {

// It names one export. It is plain data, so that it can be sent as bytes.
struct Handle {
  FileAddress file;
  uintptr_t address;
  size_t size;
  uint64_t serial;
};

// The memory keeps its address and its values. It must be private, anonymous and writable, or exported before.
Handle export_memory(std::span<std::byte> memory);

// The exporting process calls this. It returns whether an import of the handle has ended.
bool is_released(const Handle& handle);

class Import {
 public:
  explicit Import(const Handle& handle);
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import();

  // Returns null if it is not open.
  std::byte* data() const;

 private:
  Handle handle_;
  std::byte* pages_ = nullptr;
  std::byte* flag_page_ = nullptr;
};

}  // namespace keel::ipc
