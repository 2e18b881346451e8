#include "runtime/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "runtime/error.h"

namespace keel {
namespace {

std::string file_name(const FileAddress& address) { return concat("keel-", address.nonce); }

std::string file_path(const FileAddress& address) { return concat("/proc/", address.pid, "/fd/", address.descriptor); }

bool leads_to(const std::string& path, const std::string& name, std::error_code& error) {
  return std::filesystem::read_symlink(path, error).string().starts_with("/memfd:" + name);
}

}  // namespace

uint64_t random_nonce() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

FileAddress FileAddress::create() {
  FileAddress address{.pid = getpid(), .descriptor = -1, .nonce = random_nonce()};
  address.descriptor = memfd_create(file_name(address).c_str(), MFD_CLOEXEC);
  return address;
}

int FileAddress::open() const {
  std::error_code error;
  if (!*this || !leads_to(file_path(*this), file_name(*this), error)) {
    return -1;
  }
  const int opened = ::open(file_path(*this).c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  // The maker may have reused its descriptor since the first look.
  if (opened >= 0 && !leads_to(concat("/proc/self/fd/", opened), file_name(*this), error)) {
    close(opened);
    return -1;
  }
  return opened;
}

bool FileAddress::is_gone() const {
  std::error_code error;
  return !leads_to(file_path(*this), file_name(*this), error) && error != std::errc::permission_denied;
}

std::optional<std::string> file_of_the_run(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  std::istringstream fields(value != nullptr ? value : "");
  std::string path;
  std::string name;
  std::error_code error;
  return fields >> path >> name && leads_to(path, name, error) ? std::optional(path) : std::nullopt;
}

SharedFile::SharedFile(size_t size) : address_(FileAddress::create()), length_(sizeof(Head) + size), is_maker_(true) {
  if (address_.descriptor >= 0 && ftruncate(address_.descriptor, static_cast<off_t>(length_)) == 0) {
    map(address_.descriptor);
  }
  if (head_ == nullptr) {
    const int cause = errno;
    close(address_.descriptor);
    throw std::system_error(cause, std::generic_category(), "cannot make a file to share with other ranks");
  }
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&head_->mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

SharedFile::SharedFile(const FileAddress& address, size_t size)
    : address_(address), length_(sizeof(Head) + size), is_maker_(false) {
  if (const int descriptor = address.open(); descriptor >= 0) {
    map(descriptor);
    close(descriptor);
  }
}

SharedFile::~SharedFile() {
  if (head_ != nullptr) {
    munmap(head_, length_);
  }
  if (is_maker_) {
    close(address_.descriptor);
  }
}

void SharedFile::map(int descriptor) {
  void* start = mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  head_ = start != MAP_FAILED ? static_cast<Head*>(start) : nullptr;
}

void SharedFile::lock() {
  if (pthread_mutex_lock(&head_->mutex) == EOWNERDEAD) {
    pthread_mutex_consistent(&head_->mutex);
  }
}

void SharedFile::unlock() { pthread_mutex_unlock(&head_->mutex); }

}  // namespace keel
