#include "device/staging.h"

#include "device/backend.h"
#include "device/pinned_allocator.h"

namespace keel {
namespace {

// The host may run thousands of launches ahead, and each holds its twins until it has run.
constexpr size_t kMostStagedAhead = 256 * kMiB;

// Beyond this many copies for one tensor, its gaps are written back too, as they were read.
constexpr size_t kMostRuns = 4096;

constinit thread_local size_t t_staged = 0;

}  // namespace

bool Staging::needed() { return !backend::driver().host_addressable(); }

std::byte* Staging::blank(size_t bytes) {
  if (t_staged > kMostStagedAhead) {
    t_staged = 0;
    stream_.drain();
  }
  t_staged += bytes;
  return static_cast<std::byte*>(twins_.emplace_back(allocate_pinned_for(stream_, bytes)).get());
}

std::byte* Staging::download(const void* address, size_t bytes) {
  std::byte* twin = blank(bytes);
  if (bytes != 0) {
    stream_.copy(twin, address, bytes, KEEL_DEVICE_TO_HOST);
  }
  return twin;
}

// Another stream may be writing to the gaps.
void Staging::upload(const sanitizer::Footprint& bytes, const std::byte* twin) {
  const auto copy = [&](uintptr_t address, size_t size) {
    if (size != 0) {
      stream_.copy(std::bit_cast<void*>(address), twin + (address - bytes.begin()), size, KEEL_HOST_TO_DEVICE);
    }
  };
  bytes.run_count() <= kMostRuns ? bytes.for_each_run(copy) : copy(bytes.begin(), bytes.end() - bytes.begin());
}

}  // namespace keel
