#include "shared.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "progress.h"

namespace keel::host {
namespace {

struct stat status_of(int file) {
  struct stat status{};
  checked(fstat(file, &status), "fstat");
  return status;
}

flock whole_file() {
  flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

}  // namespace

size_t SharedMemory::length_for(size_t size) { return ((size / kCacheLine) + 2) * kCacheLine; }

Descriptor SharedMemory::create(size_t size) {
  Descriptor file(checked(memfd_create("keel-symmetric", MFD_CLOEXEC), "memfd_create"));
  checked(ftruncate(file.number(), static_cast<off_t>(length_for(size))), "ftruncate");
  return file;
}

SharedMemory::SharedMemory(const Descriptor& file, size_t size) : length_(length_for(size)) {
  if (std::cmp_not_equal(status_of(file.number()).st_size, length_)) {
    throw std::runtime_error("the ranks' allocations differ in size");
  }
  void* address = mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  checked(address == MAP_FAILED ? -1 : 0, "mmap");
  madvise(address, length_, MADV_DONTFORK);
  madvise(address, length_, MADV_HUGEPAGE);
  data_ = static_cast<std::byte*>(address);
}

SharedMemory::~SharedMemory() { munmap(data_, length_); }

int LivenessLock::own_file() {
  static const int file = [] {
    const int number = checked(memfd_create("keel-pulse", MFD_CLOEXEC), "memfd_create");
    const flock lock = whole_file();
    checked(fcntl(number, F_SETLK, &lock), "fcntl");
    return number;
  }();
  return file;
}

std::shared_ptr<const LivenessLock> LivenessLock::of(Descriptor file) {
  static std::mutex mutex;
  static auto* const known = new std::map<ino_t, std::weak_ptr<const LivenessLock>>;
  const ino_t identity = status_of(file.number()).st_ino;
  const std::scoped_lock lock(mutex);
  if (identity == status_of(own_file()).st_ino) {
    // Two ranks share this process. Closing any descriptor of the file would drop the lock, so this one is kept.
    static auto* const kept = new std::vector<Descriptor>;
    kept->push_back(std::exchange(file, Descriptor()));
  }
  std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const LivenessLock> pulse = (*known)[identity].lock();
  if (!pulse) {
    pulse.reset(new LivenessLock(std::move(file)));
    (*known)[identity] = pulse;
  }
  return pulse;
}

bool LivenessLock::beats() const {
  flock lock = whole_file();
  return fcntl(file_.number(), F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace keel::host
