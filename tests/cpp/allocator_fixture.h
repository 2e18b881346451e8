#pragma once

#include "fake_driver.h"
#include "memory/allocator.h"
#include "runtime/error.h"
#include "support.h"

namespace keel::test {

inline memory::Config config_of(std::string_view text) {
  std::vector<std::string> warnings;
  return memory::Config().updated(text, warnings);
}

// An allocator on the fake driver that checks its invariants after every step.
class AllocatorTest : public ::testing::Test {
 protected:
  using Block = memory::Block;

  void start(std::string_view settings) {
    allocator = std::make_unique<memory::Allocator>(device, config_of(settings));
  }

  Block* allocate(size_t bytes, Stream& stream, memory::PoolId pool = 0) {
    Block* block = allocator->allocate(bytes, stream, pool);
    allocator->check_invariants();
    return block;
  }
  Block* allocate(size_t bytes) { return allocate(bytes, a); }

  uintptr_t free(Block* block) {
    const uintptr_t address = block->address;
    allocator->free(block);
    allocator->check_invariants();
    return address;
  }

  // Frees the block while stream b still uses it.
  uintptr_t free_in_use(Block* block) {
    allocator->record_stream(block, b);
    launch(b);
    return free(block);
  }

  static void launch(Stream& stream) { ++FakeStream::of(stream).queued; }
  static void finish(Stream& stream) { FakeStream::of(stream).finished = FakeStream::of(stream).queued; }
  memory::Stats stats() const { return allocator->stats(); }
  size_t reserved() const { return stats().all.reserved_bytes.current(); }

  Driver driver{fake_driver(/*virtual_memory=*/true)};
  Device device{driver, options(kGiB), 0};
  Stream& a = device.stream(0);
  Stream& b = device.stream(1);
  Stream& c = device.stream(2);
  std::unique_ptr<memory::Allocator> allocator = std::make_unique<memory::Allocator>(device, memory::Config());
};

}  // namespace keel::test
