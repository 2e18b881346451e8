#include "symmetric/region.h"

#include "runtime/bytes.h"
#include "runtime/process.h"
#include "runtime/words.h"

namespace keel::symmetric {
namespace {

constexpr size_t kAlignment = 512;

// No device is this large, and sums of such sizes cannot wrap.
constexpr size_t kLargest = size_t{1} << 56;

}  // namespace

Region::Region(Device& device, const ranks::Team* world, size_t buffer_size, size_t pad_size)
    : device_(device), buffer_size_(buffer_size), pad_size_(pad_size) {
  const Driver& driver = device.driver();
  if (driver.symmetric == nullptr) {
    throw Error("the ", driver.name, " driver has no symmetric memory");
  }
  void* address = nullptr;
  KeelStatus status = KEEL_OUT_OF_MEMORY;
  const auto allocate = [&](const KeelTeam* team) {
    status = device.take_memory(size(), [&] { return calls().allocate(device.handle(), team, size(), &address); });
    driver.check_unless(KEEL_OUT_OF_MEMORY, status, "symmetric allocate");
  };
  if (std::max(buffer_size, pad_size) < kLargest) {
    world != nullptr ? world->lend([&](const KeelTeam& team) { allocate(&team); }) : allocate(nullptr);
  }
  if (status != KEEL_OK) {
    throw OutOfMemory(g_words.runtime, " out of memory. Tried to allocate ", format_bytes(buffer_size),
                      " of symmetric memory on device ", device.index(), ", of which ",
                      format_bytes(device.free_memory()), " is free.");
  }
  data_ = static_cast<std::byte*>(address);
  device.note_symmetric(static_cast<int64_t>(size()));
}

Region::~Region() {
  if (!process::forked()) {
    drain_quietly(device_);
    calls().free(device_.handle(), data_, size());
    device_.note_memory_returned(size());
    device_.note_symmetric(-static_cast<int64_t>(size()));
  }
}

size_t Region::pad_offset() const { return round_up(buffer_size_, kAlignment); }

size_t Region::counters_offset() const { return pad_offset() + round_up(pad_size_, kAlignment); }

// A counter is twice as wide as the pad's word that it stands for, and neither of Keel's own channels is larger
// than the rest.
size_t Region::size() const { return counters_offset() + round_up((6 * pad_size_) + 1, kAlignment); }

bool Region::holds(const void* address, size_t bytes) const {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_);
  const size_t end = offset >= pad_offset() ? pad_offset() + pad_size_ : buffer_size_;
  return offset <= end && bytes <= end - offset;
}

}  // namespace keel::symmetric
