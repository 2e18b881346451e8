#include "core/graph_input.h"

#include <map>
#include <mutex>

#include "core/backend.h"

namespace keel {
namespace {

// The graphs' inputs by first address, until they are freed.
struct Registry {
  std::mutex mutex;
  std::map<uintptr_t, std::shared_ptr<GraphInput>, std::greater<>> live;
};

Registry& all_inputs() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

std::shared_ptr<GraphInput> GraphInput::at(Device& device, uintptr_t address) {
  auto& [mutex, live] = all_inputs();
  const std::scoped_lock lock(mutex);
  if (const auto known = live.lower_bound(address); known != live.end() && known->second->holds(address)) {
    return known->second;
  }
  if (memory::Block* block = backend::allocator(device.index()).live_block_at(address)) {
    block->watched = true;
    return live
        .try_emplace(block->address, new GraphInput{.begin = block->address,
                                                    .size = block->requested,
                                                    .symmetric = false,
                                                    .pool = block->pool->ledger().id()})
        .first->second;
  }
  if (const auto region = backend::symmetric_heap().find(std::bit_cast<const void*>(address))) {
    const auto begin = reinterpret_cast<uintptr_t>(region->data());
    return live
        .try_emplace(begin, new GraphInput{.begin = begin, .size = region->buffer_size(), .symmetric = true, .pool = 0})
        .first->second;
  }
  return nullptr;
}

void GraphInput::note_free(const void* address) noexcept {
  std::unique_lock lock(all_inputs().mutex);
  const auto node = all_inputs().live.extract(reinterpret_cast<uintptr_t>(address));
  lock.unlock();
  if (!node.empty() && node.mapped().use_count() > 1) {
    node.mapped()->freed_at = SourceLocation::here();
    node.mapped()->freed = true;
  }
}

}  // namespace keel
