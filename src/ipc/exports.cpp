#include "ipc/exports.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <system_error>
#include <vector>

#include "runtime/bytes.h"
#include "sanitizer/faults.h"

namespace keel::ipc {
namespace {

using Pages = std::pair<uintptr_t, uintptr_t>;

// The file is sparse, and a page's offset in it is its address. Far below any address lies a flag for each export.
constexpr off_t kFileSize = uint64_t{1} << 57U;

size_t page_size() { return static_cast<size_t>(getpagesize()); }

Pages pages_of(uintptr_t address, size_t size) {
  return {round_down(address, page_size()), round_up(address + size, page_size())};
}

std::byte* at(uintptr_t address) { return std::bit_cast<std::byte*>(address); }

void require(bool has_worked) {
  if (!has_worked) {
    throw std::system_error(errno, std::generic_category(), "cannot share device memory with other processes");
  }
}

std::byte* map(int file, Pages pages, void* where = nullptr) {
  void* start = mmap(where, pages.second - pages.first, PROT_READ | PROT_WRITE,
                     where != nullptr ? MAP_SHARED | MAP_FIXED : MAP_SHARED, file, static_cast<off_t>(pages.first));
  return start != MAP_FAILED ? static_cast<std::byte*>(start) : nullptr;
}

// Returns the parts of `pages` that lie outside `others`, which are in order.
std::vector<Pages> without(Pages pages, const std::vector<Pages>& others) {
  std::vector<Pages> rest;
  for (const auto& [begin, end] : others) {
    if (begin < pages.second && end > pages.first) {
      rest.emplace_back(pages.first, begin);
      pages.first = end;
    }
  }
  rest.push_back(pages);
  std::erase_if(rest, [](const Pages& part) { return part.first >= part.second; });
  return rest;
}

class Exporter {
 public:
  static Exporter& instance() {
    static auto* const exporter = new Exporter;  // A stream may fault at any point of the exit.
    return *exporter;
  }

  Handle add(uintptr_t address, size_t size) {
    const std::scoped_lock lock(mutex_);
    const std::vector<Pages> mapped = mapped_pages();
    give_back_all_but(mapped);
    for (const Pages& pages : without(pages_of(address, size), mapped)) {
      move_to_the_file(pages);
    }
    return {.file = file_, .address = address, .size = size, .serial = ++serial_};
  }

  bool is_released(uint64_t serial) const {
    char flag = 0;
    return pread(file_.descriptor, &flag, 1, static_cast<off_t>(serial)) == 1 && flag != 0;
  }

 private:
  Exporter() { require(file_.descriptor >= 0 && ftruncate(file_.descriptor, kFileSize) == 0); }

  // The allocator unmaps memory without a word, so only the kernel knows what is still the file's.
  std::vector<Pages> mapped_pages() const {
    std::vector<Pages> mapped;
    std::ifstream maps("/proc/self/maps");
    const std::string name = std::to_string(file_.nonce);
    for (std::string line; std::getline(maps, line);) {
      if (line.find(name) != std::string::npos) {
        mapped.emplace_back(std::stoull(line, nullptr, 16), std::stoull(line.substr(line.find('-') + 1), nullptr, 16));
      }
    }
    return mapped;
  }

  void give_back_all_but(const std::vector<Pages>& mapped) const {
    for (const auto& [begin, end] : without({round_up(serial_ + 2, page_size()), kFileSize}, mapped)) {
      fallocate(file_.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(begin),
                static_cast<off_t>(end - begin));
    }
  }

  void move_to_the_file(Pages pages) {
    const size_t length = pages.second - pages.first;
    sanitizer::intercept_faults([](sanitizer::Fault fault) { return instance().has_moved(fault.address); });
    moved_.insert(pages);
    require(mprotect(at(pages.first), length, PROT_READ) == 0);
    if (!copy(pages) || map(file_.descriptor, pages, at(pages.first)) == nullptr) {
      const int cause = errno;
      mprotect(at(pages.first), length, PROT_READ | PROT_WRITE);
      errno = cause;
      require(false);
    }
    madvise(at(pages.first), length, MADV_DONTFORK);
  }

  // Zeros are left as holes, since a dry run never touches its large blocks. Streams may still be writing by the
  // language's rules, but the protection orders them.
  __attribute__((no_sanitize("thread"))) bool copy(Pages pages) const {
    constexpr size_t kAtOnce = 256 << 10;
    for (uintptr_t begin = pages.first; begin < pages.second; begin += kAtOnce) {
      const size_t size = std::min(kAtOnce, pages.second - begin);
      const auto* const words = std::bit_cast<const uint64_t*>(begin);
      uint64_t bits = 0;
      for (size_t index = 0; index < size / sizeof(uint64_t); ++index) {
        bits |= words[index];
      }
      if (bits != 0 && syscall(SYS_pwrite64, file_.descriptor, words, size, begin) != static_cast<ssize_t>(size)) {
        return false;
      }
    }
    return true;
  }

  // A fault waits here for the move to end. Memory that has been given back since then cannot be read.
  bool has_moved(uintptr_t address) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(moved_, [&](Pages pages) { return pages.first <= address && address < pages.second; }) &&
           syscall(SYS_pwrite64, file_.descriptor, address, 1, 0) == 1;
  }

  std::mutex mutex_;
  const FileAddress file_ = FileAddress::create();
  std::set<Pages> moved_;
  uint64_t serial_ = 0;
};

}  // namespace

Handle export_memory(std::span<std::byte> memory) {
  return Exporter::instance().add(std::bit_cast<uintptr_t>(memory.data()), memory.size());
}

bool is_released(const Handle& handle) { return Exporter::instance().is_released(handle.serial); }

// The flag is mapped too, so that a thousand imports do not hold a thousand descriptors.
Import::Import(const Handle& handle) : handle_(handle) {
  if (const int file = handle.file.open(); file >= 0) {
    flag_page_ = map(file, pages_of(handle.serial, 1));
    pages_ = flag_page_ != nullptr ? map(file, pages_of(handle.address, handle.size)) : nullptr;
    close(file);
  }
}

Import::~Import() {
  if (pages_ != nullptr) {
    const auto [begin, end] = pages_of(handle_.address, handle_.size);
    munmap(pages_, end - begin);
  }
  if (flag_page_ != nullptr) {
    flag_page_[handle_.serial % page_size()] = std::byte{1};
    munmap(flag_page_, page_size());
  }
}

std::byte* Import::data() const { return pages_ != nullptr ? pages_ + (handle_.address % page_size()) : nullptr; }

}  // namespace keel::ipc
