// The promises about the table, devices, memory and copies.

#include <algorithm>
#include <span>
#include <thread>

#include "conformance/kit.h"

namespace keel::conformance {
namespace {

void describes(const Kit& kit) {
  const KeelDeviceInfo info = kit.describe();
  expect(info.name[0] != 0 && std::ranges::count(info.name, 0) != 0, "the name is empty, or does not end");
  expect(info.total_memory != 0 && kit.free_memory() <= info.total_memory, "free memory is ", kit.free_memory(), " of ",
         info.total_memory);
}

void gives_reasons(const Kit& kit) {
  KeelDevice* device = nullptr;
  const KeelStatus status = kit.driver.device_open(&kit.options, kit.device_count, &device);
  expect(status != KEEL_OK && status != KEEL_NOT_READY, "device_open accepted an index that no device has");
  const char* reason = kit.driver.last_error();
  expect(reason != nullptr && *reason != 0, "last_error is empty after device_open failed");
  const std::string before = reason;
  std::jthread([&] {
    void* address = nullptr;
    kit.driver.memory_allocate(kit.device, size_t{1} << 50, &address);
  }).join();
  expect(before == kit.driver.last_error(), "another thread's failure changed this thread's last_error");
}

void aligns(const Kit& kit) {
  for (const size_t size : {1, 100, 513, 4097, (2 << 20) + 1}) {
    expect(reinterpret_cast<uintptr_t>(kit.allocate(size)) % 512 == 0, "memory_allocate of ", size,
           " bytes is not aligned");
    expect(reinterpret_cast<uintptr_t>(kit.pinned(Bytes(size))) % 512 == 0, "pinned_allocate of ", size,
           " bytes is not aligned");
  }
}

void keeps_allocations_apart(const Kit& kit) {
  std::vector<uint8_t*> blocks;
  for (unsigned seed = 0; seed < 8; ++seed) {
    kit.write(blocks.emplace_back(kit.allocate(70'001)), pattern(70'001, seed));
  }
  for (unsigned seed = 0; seed < 8; ++seed) {
    expect(kit.read(blocks[seed], 70'001) == pattern(70'001, seed),
           "an allocation does not hold what was copied to it");
  }
}

void runs_out(const Kit& kit) {
  void* address = nullptr;
  const KeelStatus status =
      kit.driver.memory_allocate(kit.device, round_up(4 * kit.describe().total_memory, kMiB), &address);
  expect(status == KEEL_OUT_OF_MEMORY, "four times the device's memory gave status ", status);
  kit.allocate(kMiB);
}

// This checks by reuse and not by device_free_memory, which other processes can move.
void frees(const Kit& kit) {
  const size_t size = round_up(kit.free_memory() / 4, 2 * kMiB);
  for (int round = 0; round < 12; ++round) {
    kit.driver.memory_free(kit.device, kit.allocate(size), size);
  }
}

void is_addressable(const Kit& kit) {
  if (!kit.driver.host_addressable()) {
    throw Skip("the driver does not claim it");
  }
  uint8_t* block = kit.allocate(4096);
  std::ranges::copy(pattern(4096, 0), block);
  expect(kit.read(block, 4096) == pattern(4096, 0), "copy does not read what the CPU wrote");
}

void copies_exactly(const Kit& kit) {
  const Bytes whole = pattern(5000, 0);
  const Bytes part = pattern(1001, 1);
  Bytes expected = whole;
  std::ranges::copy(part, expected.begin() + 7);
  uint8_t* source = kit.allocate(5000);
  uint8_t* target = kit.allocate(5000);
  kit.write(source, whole);
  kit.write(source + 7, part);
  expect(kit.read(source, 5000) == expected, "copy to the device changed the wrong bytes");
  kit.write(target, whole);
  kit.driver.check(kit.driver.copy(kit.device, target + 7, source + 7, 1001, KEEL_DEVICE_TO_DEVICE), "copy");
  expect(kit.read(target, 5000) == expected, "copy within the device changed the wrong bytes");

  KeelStream* stream = kit.stream();
  uint8_t* result = kit.pinned(whole);
  kit.copy(stream, source + 100, kit.pinned(part), 1001, KEEL_HOST_TO_DEVICE);
  kit.copy(stream, target + 3, source + 100, 1001, KEEL_DEVICE_TO_DEVICE);
  kit.copy(stream, result + 7, target + 3, 1001, KEEL_DEVICE_TO_HOST);
  kit.finish(stream);
  expect(std::ranges::equal(expected, std::span(result, 5000)), "copy_async changed the wrong bytes");
}

void copies_late(const Kit& kit) {
  KeelStream* stream = kit.stream();
  uint8_t* block = kit.allocate(256);
  uint8_t* source = kit.pinned(pattern(256, 0));
  uint8_t* result = kit.pinned(Bytes(256));
  const auto gate = kit.block(stream);
  kit.copy(stream, block, source, 256, KEEL_HOST_TO_DEVICE);
  kit.copy(stream, result, block, 256, KEEL_DEVICE_TO_HOST);
  std::ranges::copy(pattern(256, 1), source);
  *gate = true;
  kit.finish(stream);
  expect(std::ranges::equal(pattern(256, 1), std::span(result, 256)), "a copy read its source before its turn");
}

void copies_beside_streams(const Kit& kit) {
  uint8_t* block = kit.allocate(256);
  kit.block(kit.stream());
  kit.write(block, pattern(256, 0));
  expect(kit.read(block, 256) == pattern(256, 0), "the copy was not done when it returned");
}

void spans_devices(const Kit& kit) {
  KeelDevice* other = kit.second_device();
  KeelStream* here = kit.stream();
  KeelStream* there = kit.stream(other);
  uint8_t* near = kit.allocate(256);
  uint8_t* far = kit.allocate(256, other);
  uint8_t* host = kit.pinned(pattern(256, 0));
  uint8_t* result = kit.pinned(Bytes(256));
  const auto gate = kit.block(here);
  kit.copy(here, near, host, 256, KEEL_HOST_TO_DEVICE);
  kit.copy(here, far, near, 256, KEEL_DEVICE_TO_DEVICE);
  KeelEvent* copied = kit.record(here);
  const bool is_queued = kit.driver.ready(kit.driver.stream_wait_event(there, copied), "stream_wait_event");
  if (!is_queued) {
    *gate = true;
    kit.wait(there, copied);
  }
  kit.copy(there, result, far, 256, KEEL_DEVICE_TO_HOST);
  expect(!is_queued || kit.stays_busy(there), "a stream did not wait for another device's event");
  *gate = true;
  kit.finish(there);
  expect(std::ranges::equal(pattern(256, 0), std::span(result, 256)), "the bytes did not arrive");
}

void serves_any_thread(const Kit& kit) {
  std::vector<std::string> failures(4);
  const auto work = [&](unsigned seed) {
    for (int round = 0; round < 20; ++round) {
      uint8_t* block = kit.allocate(1000);
      uint8_t* host = kit.pinned(pattern(1000, seed));
      KeelStream* stream = kit.stream();
      kit.copy(stream, block, host, 1000, KEEL_HOST_TO_DEVICE);
      KeelEvent* event = kit.record(stream);
      kit.finish(stream);
      expect(kit.read(block, 1000) == pattern(1000, seed), "a thread's bytes were lost");
      std::jthread([&] { kit.driver.event_destroy(event); }).join();
      std::jthread([&] { kit.driver.stream_destroy(stream); }).join();
      std::jthread([&] { kit.driver.memory_free(kit.device, block, 1000); }).join();
      std::jthread([&] { kit.driver.pinned_free(kit.device, host, 1000); }).join();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(failures.size());
  for (unsigned seed = 0; seed < failures.size(); ++seed) {
    threads.emplace_back([&, seed] {
      try {
        work(seed);
      } catch (const Error& error) {
        failures[seed] = error.what();
      }
    });
  }
  threads.clear();
  for (const std::string& failure : failures) {
    expect(failure.empty(), failure);
  }
}

void reopens(const Kit& kit) {
  kit.driver.device_close(kit.device);
  keeps_allocations_apart(Kit(kit.driver));
}

}  // namespace

std::vector<Promise> device_promises() {
  return {
      {"the table is complete, and a device opens and describes itself", describes},
      {"a failure leaves its reason in last_error, for its own thread", gives_reasons},
      {"allocations are aligned to 512 bytes", aligns},
      {"allocations keep their bytes, and do not overlap", keeps_allocations_apart},
      {"too large an allocation gives KEEL_OUT_OF_MEMORY, and changes nothing", runs_out},
      {"freed memory can be allocated again", frees},
      {"with KEEL_HOST_ADDRESSABLE, the CPU can use device memory", is_addressable},
      {"copies move exactly their bytes", copies_exactly},
      {"copy_async touches memory only when the stream reaches it", copies_late},
      {"copy does not wait for any stream", copies_beside_streams},
      {"events, copies and pinned memory work across devices", spans_devices},
      {"any thread may call any function, with no set-up", serves_any_thread},
      {"a closed device can be opened again", reopens},
  };
}

}  // namespace keel::conformance
