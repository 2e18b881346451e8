// How the cost of one allocation and its free grows with the allocator's load. No memory is touched.

#include "memory/allocator.h"

#include <benchmark/benchmark.h>

#include <random>

#include "memory/pinned_heap.h"
#include "runtime/gate.h"

namespace keel::memory {
namespace {

struct Fixture {
  Driver driver{Driver::load(KEEL_HOST_DRIVER)};
  Device device{driver, {.struct_size = sizeof(KeelOptions), .device_count = 1, .device_memory = 1024 * kGiB}, 0};
  Allocator allocator{device, Config()};
  PinnedHeap pinned{device, Policy::kCompact};
  Stream& stream = device.stream(0);
  Stream& stalled = device.stream(1);
  Gate gate;
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed): runs must be alike.

  size_t random_size() { return 1 + (random() % (16 * kKiB)); }
};

// A window of short-lived blocks, as in a training step.
template <class Allocate, class Free>
void cycle(benchmark::State& state, Fixture& fixture, Allocate allocate, Free free) {
  std::array<Block*, 64> window{};
  for (Block*& block : window) {
    block = allocate();
  }
  while (state.KeepRunning()) {
    Block*& block = window.at(fixture.random() % window.size());
    free(block);
    block = allocate();
  }
}

void cycle_device(benchmark::State& state, Fixture& fixture) {
  cycle(
      state, fixture, [&] { return fixture.allocator.allocate(fixture.random_size(), fixture.stream); },
      [&](Block* block) { fixture.allocator.free(block); });
}

// One block in ten is a hole.
void live_blocks(benchmark::State& state) {
  Fixture fixture;
  std::vector<Block*> holes;
  for (int64_t index = 0; index < state.range() * 11 / 10; ++index) {
    Block* block = fixture.allocator.allocate(fixture.random_size(), fixture.stream);
    if (index % 11 == 0) {
      holes.push_back(block);
    }
  }
  for (Block* hole : holes) {
    fixture.allocator.free(hole);
  }
  cycle_device(state, fixture);
}

void pending_events(benchmark::State& state) {
  Fixture fixture;
  fixture.gate.hold(fixture.stalled);
  for (int64_t index = 0; index < state.range(); ++index) {
    Block* block = fixture.allocator.allocate(1, fixture.stream);
    fixture.allocator.record_stream(block, fixture.stalled);
    fixture.allocator.free(block);
  }
  cycle_device(state, fixture);
}

void pinned_pending_events(benchmark::State& state) {
  Fixture fixture;
  fixture.gate.hold(fixture.stalled);
  for (int64_t index = 0; index < state.range(); ++index) {
    Block* block = fixture.pinned.allocate(1);
    fixture.pinned.record_stream(block->data(), fixture.stalled);
    fixture.pinned.free(block);
  }
  cycle(
      state, fixture, [&] { return fixture.pinned.allocate(fixture.random_size()); },
      [&](Block* block) {
        fixture.pinned.record_stream(block->data(), fixture.stream);
        fixture.pinned.free(block);
      });
}

// NOLINTBEGIN(bugprone-throwing-static-initialization)
BENCHMARK(live_blocks)->Arg(1'000)->Arg(1'000'000);
BENCHMARK(pending_events)->Arg(0)->Arg(100'000);
BENCHMARK(pinned_pending_events)->Arg(0)->Arg(100'000);
// NOLINTEND(bugprone-throwing-static-initialization)

}  // namespace
}  // namespace keel::memory
