#include "runtime/shared_capacity.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <numeric>
#include <tuple>
#include <utility>

#include "runtime/bytes.h"
#include "runtime/error.h"
#include "runtime/shared_file.h"

namespace keel {
namespace {

// Each device has this many slots. The first holds no share: its lock is held while a claim is decided.
constexpr int kSlotsPerDevice = 256;

flock lock_at(int64_t offset, int type) {
  flock lock{};
  lock.l_type = static_cast<int16_t>(type);
  lock.l_start = offset;
  lock.l_len = 1;
  return lock;
}

bool set_lock(int file, int64_t offset, int command, int type) {
  const flock lock = lock_at(offset, type);
  int result = 0;
  while ((result = fcntl(file, command, &lock)) != 0 && errno == EINTR) {
  }
  return result == 0;
}

bool is_locked(int file, int64_t offset, int query) {
  flock lock = lock_at(offset, F_WRLCK);
  return fcntl(file, query, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace

uint64_t total_of(const std::vector<SharedCapacity::Share>& shares) {
  return std::transform_reduce(shares.begin(), shares.end(), uint64_t{0}, std::plus(),
                               [](const SharedCapacity::Share& share) { return share.bytes; });
}

std::unique_ptr<SharedCapacity> SharedCapacity::join(const std::string& path, int device, uint64_t capacity) {
  std::unique_ptr<SharedCapacity> joined(new SharedCapacity(open(path.c_str(), O_RDWR | O_CLOEXEC), device, capacity));
  while (joined->file_ >= 0 && ++joined->slot_ < kSlotsPerDevice) {
    if (set_lock(joined->file_, joined->offset_of(joined->slot_), F_SETLK, F_WRLCK)) {
      joined->publish(0);
      return joined;
    }
  }
  return nullptr;
}

// A query for an open file sees this process's locks too.
std::vector<SharedCapacity::Share> SharedCapacity::shares_in_the_run(int device) {
  static const int file = open(file_of_the_run(kFileVariable).value_or("").c_str(), O_RDONLY | O_CLOEXEC);
  return SharedCapacity(file, device, 0).shares(F_OFD_GETLK);
}

bool SharedCapacity::claim(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > capacity_ - held_) {
    return false;
  }
  set_lock(file_, offset_of(0), F_SETLKW, F_WRLCK);
  const uint64_t theirs = total_of(others());
  const bool fits = held_ + bytes + theirs <= capacity_;
  if (fits) {
    publish(held_ + bytes);
  }
  set_lock(file_, offset_of(0), F_SETLK, F_UNLCK);
  return fits;
}

void SharedCapacity::release(uint64_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  publish(held_ - bytes);
}

int64_t SharedCapacity::offset_of(int slot) const {
  return ((int64_t{device_} * kSlotsPerDevice) + slot) * int64_t{sizeof(Share)};
}

std::vector<SharedCapacity::Share> SharedCapacity::others() const { return shares(F_GETLK); }

std::vector<SharedCapacity::Share> SharedCapacity::shares(int query) const {
  std::array<Share, kSlotsPerDevice> slots{};
  std::vector<Share> shares;
  const bool was_read = pread(file_, slots.data(), sizeof(slots), offset_of(0)) >= 0;
  for (int slot = 1; was_read && slot < kSlotsPerDevice; ++slot) {
    if (slots[slot].bytes != 0 && is_locked(file_, offset_of(slot), query)) {
      shares.push_back(slots[slot]);
    }
  }
  return shares;
}

void SharedCapacity::publish(uint64_t bytes) noexcept {
  held_ = bytes;
  const Share share{.pid = getpid(), .bytes = bytes};
  std::ignore = pwrite(file_, &share, sizeof(share), offset_of(slot_));
}

}  // namespace keel
