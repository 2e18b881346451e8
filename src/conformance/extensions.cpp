// The promises about virtual and symmetric memory. One process is the only rank, so other ranks are not checked.

#include <algorithm>
#include <array>
#include <cstring>

#include "conformance/kit.h"

namespace keel::conformance {
namespace {

const KeelVirtualMemory& pages_of(const KeelVirtualMemory* pages) {
  if (pages == nullptr) {
    throw Skip("the driver does not have this extension");
  }
  return *pages;
}

// `use` gets two adjoining pages.
void check_pages(const Kit& kit, const KeelVirtualMemory& pages, const std::function<void(uint8_t*, size_t)>& use) {
  const size_t size = kit.describe().page_granularity;
  expect(size != 0 && size % 512 == 0, "page_granularity is ", size);
  void* range = nullptr;
  kit.driver.check(pages.range_reserve(kit.device, 8 * size, &range), "range_reserve");
  expect(reinterpret_cast<uintptr_t>(range) % size == 0, "the range is not aligned to the granularity");
  std::array<KeelPage*, 2> made{};
  for (KeelPage*& page : made) {
    kit.driver.check(pages.page_create(kit.device, size, &page), "page_create");
  }
  for (uint8_t* start : {static_cast<uint8_t*>(range), static_cast<uint8_t*>(range) + (5 * size)}) {
    kit.driver.check(pages.page_map(kit.device, start, size, made[0]), "page_map");
    kit.driver.check(pages.page_map(kit.device, start + size, size, made[1]), "page_map");
    use(start, 2 * size);
    pages.page_unmap(kit.device, start, size);
    pages.page_unmap(kit.device, start + size, size);
    std::swap(made[0], made[1]);
  }
  for (KeelPage* page : made) {
    pages.page_destroy(kit.device, page, size);
  }
  pages.range_free(kit.device, range, 8 * size);
}

void maps_device_pages(const Kit& kit) {
  KeelStream* stream = kit.stream();
  check_pages(kit, pages_of(kit.driver.virtual_memory), [&](uint8_t* start, size_t size) {
    kit.copy(stream, start, kit.pinned(pattern(size, 0)), size, KEEL_HOST_TO_DEVICE);
    kit.finish(stream);
    expect(kit.read(start, size) == pattern(size, 0), "mapped pages do not hold what was copied to them");
  });
}

void maps_pinned_pages(const Kit& kit) {
  KeelStream* stream = kit.stream();
  check_pages(kit, pages_of(kit.driver.pinned_virtual_memory), [&](uint8_t* start, size_t size) {
    uint8_t* block = kit.allocate(size);
    std::ranges::copy(pattern(size, 0), start);
    kit.copy(stream, block, start, size, KEEL_HOST_TO_DEVICE);
    kit.finish(stream);
    expect(kit.read(block, size) == pattern(size, 0), "a copy from mapped pages gave other bytes");
  });
}

void counts_pages(const Kit& kit) {
  const KeelVirtualMemory& pages = pages_of(kit.driver.virtual_memory);
  const KeelDeviceInfo info = kit.describe();
  const size_t too_much = round_up(2 * info.total_memory, info.page_granularity);
  void* range = nullptr;
  kit.driver.check(pages.range_reserve(kit.device, too_much, &range), "range_reserve");
  KeelPage* page = nullptr;
  expect(pages.page_create(kit.device, too_much, &page) == KEEL_OUT_OF_MEMORY,
         "too large a page did not give KEEL_OUT_OF_MEMORY");
  const size_t size = round_up(kit.free_memory() / 4, info.page_granularity);
  for (int round = 0; round < 12; ++round) {
    kit.driver.check(pages.page_create(kit.device, size, &page), "page_create");
    pages.page_destroy(kit.device, page, size);
  }
}

struct OwnWindow {
  static constexpr size_t kSize = 4096;

  explicit OwnWindow(const Kit& kit) : calls(kit.driver.symmetric) {
    if (calls == nullptr) {
      throw Skip("the driver does not have this extension");
    }
    const int32_t rank = 0;
    const auto gather = [](void*, const void* mine, size_t size, void* all) {
      std::memcpy(all, mine, size);
      return KEEL_OK;
    };
    const KeelTeam team{.struct_size = sizeof(KeelTeam),
                        .rank = 0,
                        .size = 1,
                        .world_ranks = &rank,
                        .gather = gather,
                        .context = nullptr};
    if (calls->allocate(kit.device, &team, kSize, &address) != KEEL_OK) {
      const std::string_view reason = kit.driver.last_error();
      expect(reason.starts_with("cannot load "), "allocate failed: ", reason);
      throw Skip(kit.driver.last_error());
    }
    kit.driver.check(calls->window_open(kit.device, &team, address, kSize, &window), "window_open");
  }

  const KeelSymmetric* calls;
  void* address = nullptr;
  KeelWindow* window = nullptr;
};

void puts_and_gets(const Kit& kit) {
  const OwnWindow own(kit);
  expect(reinterpret_cast<uintptr_t>(own.address) % 512 == 0, "the allocation is not aligned");
  expect(kit.read(own.address, OwnWindow::kSize) == Bytes(OwnWindow::kSize), "the allocation is not zeroed");
  expect(own.calls->window_address(own.window, 0) == own.address, "window_address is not this rank's own");
  expect(own.calls->window_alive(own.window, 0) != 0, "window_alive says that this rank has ended");
  KeelStream* stream = kit.stream();
  uint8_t* from = kit.allocate(100);
  uint8_t* to = kit.allocate(100);
  const auto gate = kit.block(stream);
  kit.queue("put", [&] { return own.calls->put(stream, own.window, 0, 64, from, 100); });
  kit.queue("get", [&] { return own.calls->get(stream, own.window, 0, 64, to, 100); });
  kit.write(from, pattern(100, 0));
  *gate = true;
  kit.finish(stream);
  expect(kit.read(static_cast<uint8_t*>(own.address) + 64, 100) == pattern(100, 0),
         "put did not write in its turn, at its offset");
  expect(kit.read(to, 100) == pattern(100, 0), "get did not read in its turn, at its offset");
  own.calls->window_close(own.window);
  own.calls->free(kit.device, own.address, OwnWindow::kSize);
}

void signals(const Kit& kit) {
  const OwnWindow own(kit);
  KeelStream* waiter = kit.stream();
  KeelStream* sender = kit.stream();
  const KeelPatience endless{.keep_waiting = [](const void*, uint64_t) { return 1; }, .payload = nullptr, .size = 0};
  const auto send = [&](KeelSignal how, uint64_t value) {
    kit.queue("signal", [&] { return own.calls->signal(sender, own.window, 0, 8, how, value); });
  };
  kit.queue("wait", [&] { return own.calls->wait(waiter, own.window, 8, KEEL_AWAIT_TAKE, 3, &endless); });
  send(KEEL_SIGNAL_ADD, 2);
  expect(kit.stays_busy(waiter), "a wait for 3 ended at 2");
  send(KEEL_SIGNAL_ADD, 2);
  kit.finish(waiter);
  expect(kit.read(own.address, 16)[8] == 1, "adding 4 and taking 3 did not leave 1");
  kit.queue("wait", [&] { return own.calls->wait(waiter, own.window, 8, KEEL_AWAIT_EQUAL, 7, &endless); });
  send(KEEL_SIGNAL_SET, 9);
  expect(kit.stays_busy(waiter), "a wait for exactly 7 ended at 9");
  send(KEEL_SIGNAL_SET, 7);
  kit.finish(waiter);
}

}  // namespace

std::vector<Promise> extension_promises() {
  return {
      {"device pages can be mapped, used, and mapped again elsewhere", maps_device_pages},
      {"pages count against the device's memory, and ranges do not", counts_pages},
      {"pinned pages can be mapped, used, and mapped again elsewhere", maps_pinned_pages},
      {"symmetric memory is zeroed, and put and get are in stream order", puts_and_gets},
      {"signals set and add, and waits hold the stream", signals},
  };
}

}  // namespace keel::conformance
