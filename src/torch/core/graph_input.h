#pragma once

#include <atomic>
#include <memory>

#include "memory/allocator.h"
#include "runtime/source_location.h"

namespace keel {

// An allocation that a graph uses and does not own. As on CUDA, the graph has only its address, and does not keep it
// from being freed.
struct GraphInput {
  // Returns null if the address is in no allocation of Keel's. The caller is using it, so it is live.
  static std::shared_ptr<GraphInput> at(Device& device, uintptr_t address);

  // This is for a block that is marked as watched, and for all symmetric memory.
  static void note_free(const void* address) noexcept;

  bool holds(uintptr_t address) const { return address - begin < size; }

  const uintptr_t begin;
  const size_t size;
  const bool symmetric;
  const memory::PoolId pool;
  std::atomic<const SourceLocation*> freed_at{nullptr};
  std::atomic<bool> freed{false};
};

}  // namespace keel
