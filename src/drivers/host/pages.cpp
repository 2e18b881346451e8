#include "pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace keel::host {
namespace {

// Finds the lowest limit from a control group up to the root. A group without one has no file, or "max" in it.
uint64_t lowest_limit(const std::string& mount, std::filesystem::path group, const char* file) {
  uint64_t lowest = UINT64_MAX;
  for (;; group = group.parent_path()) {
    uint64_t limit = 0;
    if (std::ifstream(mount + group.string() + "/" + file) >> limit) {
      lowest = std::min(lowest, limit);
    }
    if (!group.has_relative_path()) {
      return lowest;
    }
  }
}

uint64_t cgroup_limit() {
  uint64_t limit = UINT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.starts_with("0::")) {
      limit = std::min(limit, lowest_limit("/sys/fs/cgroup", group, "memory.max"));
    } else if (line.find(":memory:") != std::string::npos) {
      limit = std::min(limit, lowest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return limit;
}

std::byte* map_addresses(size_t size) {
  void* address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "mmap of " + std::to_string(size) + " bytes");
  }
  return static_cast<std::byte*>(address);
}

}  // namespace

uint64_t machine_memory() {
  const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(getpagesize());
  return std::min(installed, cgroup_limit());
}

bool Capacity::take(uint64_t size) {
  uint64_t used = used_.load();
  while (size <= total_ - used) {
    if (used_.compare_exchange_weak(used, used + size)) {
      return true;
    }
  }
  return false;
}

void* reserve(size_t size, Memory kind) {
  const size_t length = (size + kPageSize - 1) / kPageSize * kPageSize;
  std::byte* padded = map_addresses(length + kPageSize);
  const size_t front = -reinterpret_cast<uintptr_t>(padded) % kPageSize;
  std::byte* address = padded + front;
  if (front != 0) {
    munmap(padded, front);
  }
  const auto small_page = static_cast<size_t>(getpagesize());
  const size_t kept = (size + small_page - 1) / small_page * small_page;
  munmap(address + kept, length + kPageSize - front - kept);

  // A fork leaves out device memory, or each DataLoader worker would make all of it copy-on-write.
  if (kind == Memory::kDevice) {
    madvise(address, size, MADV_DONTFORK);
  }
  madvise(address, size, MADV_HUGEPAGE);
  return address;
}

void commit(void* address, size_t size, Memory kind) {
  if (mprotect(address, size, PROT_READ | PROT_WRITE) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect of " + std::to_string(size) + " bytes");
  }
  if (kind == Memory::kPinned) {
    mlock2(address, size, MLOCK_ONFAULT);  // Copies are made by the CPU, so they work the same if this is refused.
  }
}

void* map(size_t size, Memory kind) {
  void* address = reserve(size, kind);
  try {
    commit(address, size, kind);
  } catch (...) {
    release(address, size);
    throw;
  }
  return address;
}

void decommit(void* address, size_t size) noexcept {
  munlock(address, size);
  madvise(address, size, MADV_DONTNEED);
  mprotect(address, size, PROT_NONE);
}

void release(void* address, size_t size) noexcept { munmap(address, size); }

uint64_t lock_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= machine_memory()) {
    return 0;
  }
  // A privileged process may pass the limit, and only trying tells. No page is touched.
  const size_t size = limit.rlim_cur + kPageSize;
  void* probe = reserve(size, Memory::kPinned);
  mprotect(probe, size, PROT_READ);
  const bool passes = mlock2(probe, size, MLOCK_ONFAULT) == 0;
  release(probe, size);
  return passes ? 0 : std::max<uint64_t>(limit.rlim_cur, 1);
}

}  // namespace keel::host
