#include "core/staging.h"

#include "runtime/bytes.h"

namespace keel {
namespace {

// The host may run thousands of launches ahead, and each holds its twins until it has run.
constexpr size_t kMostStagedAhead = 256 * kMiB;

constinit thread_local size_t t_staged = 0;

bool is_on_device(const Access& access) { return access.side == Access::kDevice; }

void upload(Stream& stream, const Footprint& bytes, const std::byte* twin) {
  const Driver& driver = backend::driver();
  const auto split = bytes.without_longest_step(driver.upload_rows != nullptr ? KEEL_ROWS_LIMIT : 0);
  const Footprint::Step step = split.second;
  split.first.for_each_run([&](uintptr_t start, size_t width) {
    for (int64_t row = 0; row <= step.last; row += KEEL_ROWS_LIMIT) {
      const uintptr_t address = start + (row * step.stride);
      void* to = std::bit_cast<void*>(address);
      const std::byte* from = twin + (address - bytes.begin());
      const size_t rows = std::min<int64_t>(step.last + 1 - row, KEEL_ROWS_LIMIT);
      if (rows == 1) {
        stream.copy(to, from, width, KEEL_HOST_TO_DEVICE);
      } else {
        stream.enqueue([&] { return driver.upload_rows(stream.handle(), to, from, width, step.stride, rows); },
                       "upload_rows");
      }
    }
  });
}

}  // namespace

Staging::Staging(Stream& stream, const Accesses& accesses, Addresses& addresses) : stream_(stream) {
  relocate(accesses, addresses, is_on_device, [this](const Extent& extent) { return twin_of(extent); });
  for (size_t index = 0; index < accesses.size(); ++index) {
    if (const Access& access = accesses[index]; is_on_device(access) && access.writes() && !access.bytes.empty()) {
      written_.emplace_back(access.bytes, addresses[index]);
    }
  }
}

std::byte* Staging::twin_of(const Extent& extent) {
  if (t_staged > kMostStagedAhead) {
    t_staged = 0;
    stream_.drain();
  }
  t_staged += extent.size;
  const c10::DataPtr& block = twins_.emplace_back(g_allocate(stream_, extent.padding() + extent.size));
  std::byte* twin = static_cast<std::byte*>(block.get()) + extent.padding();
  if (!extent.is_overwritten) {
    stream_.copy(twin, extent.begin, extent.size, KEEL_DEVICE_TO_HOST);
  }
  return twin;
}

// The gaps are left alone, since another stream may be writing to them.
void Staging::write_back() {
  for (const auto& [bytes, twin] : written_) {
    upload(stream_, bytes, twin);
  }
}

}  // namespace keel
