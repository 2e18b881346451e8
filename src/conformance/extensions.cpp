// The promises about virtual memory and strided copies.

#include <algorithm>
#include <array>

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

void uploads_rows(const Kit& kit) {
  if (kit.driver.upload_rows == nullptr) {
    throw Skip("the driver does not have this extension");
  }
  constexpr size_t kWidth = 5;
  constexpr size_t kPitch = 12;
  constexpr size_t kRows = 300;
  constexpr size_t kSize = 4096;
  KeelStream* stream = kit.stream();
  uint8_t* block = kit.allocate(kSize);
  const uint8_t* source = kit.pinned(pattern(kSize, 1));
  for (const size_t start : {0, 3}) {
    Bytes expected = pattern(kSize, 0);
    kit.copy(stream, block, kit.pinned(expected), kSize, KEEL_HOST_TO_DEVICE);
    kit.queue("upload_rows",
              [&] { return kit.driver.upload_rows(stream, block + start, source + start, kWidth, kPitch, kRows); });
    kit.finish(stream);
    for (size_t offset = start; offset < start + (kRows * kPitch); offset += kPitch) {
      std::copy_n(source + offset, kWidth, expected.data() + offset);
    }
    expect(kit.read(block, kSize) == expected, "rows from byte ", start, " on gave other bytes");
  }
}

}  // namespace

std::vector<Promise> extension_promises() {
  return {
      {"device pages can be mapped, used, and mapped again elsewhere", maps_device_pages},
      {"pages count against the device's memory, and ranges do not", counts_pages},
      {"pinned pages can be mapped, used, and mapped again elsewhere", maps_pinned_pages},
      {"upload_rows writes its rows, and nothing between them", uploads_rows},
  };
}

}  // namespace keel::conformance
