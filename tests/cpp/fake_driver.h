#pragma once

#include <keel/driver.h>

#include <cstdint>
#include <functional>
#include <map>

#include "runtime/stream.h"

namespace keel::test {

// A single-threaded driver that holds no memory. Its streams move only when the test, or a wait, moves them, and it
// fails the test if memory is mapped, unmapped or freed wrongly.
const KeelDriver& fake_driver(bool virtual_memory);

struct FakeStream {
  uint64_t queued = 0;
  uint64_t finished = 0;
  bool stuck = false;  // Then a wait times out in place of finishing the work.

  static FakeStream& of(const Stream& stream) { return *reinterpret_cast<FakeStream*>(stream.handle()); }
};

struct FakeDevice {
  uint64_t capacity = 0;
  uint64_t used = 0;
  int event_queries = 0;
  uintptr_t next_address = uintptr_t{1} << 40;
  std::map<uintptr_t, size_t> ranges;
  std::map<uintptr_t, size_t> mapped;

  std::function<bool()> should_fail = [] { return false; };
  std::function<void(uintptr_t address, size_t size)> on_release = [](uintptr_t, size_t) {};

  static FakeDevice& of(const Device& device);
};

}  // namespace keel::test
