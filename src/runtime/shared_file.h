#pragma once

#include <pthread.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>

namespace keel {

// How the user's other processes on this machine reach a file that has no name: through its maker's descriptor. So
// nothing is left when the processes die.
struct FileAddress {
  // Makes an empty file. Its descriptor is negative if that fails.
  static FileAddress create();

  // Returns a new descriptor, which is negative if the file cannot be reached.
  int open() const;

  explicit operator bool() const { return nonce != 0; }
  auto operator<=>(const FileAddress&) const = default;

  // Returns whether its maker has closed it or died. This means something only for a file that could be opened before.
  bool is_gone() const;

  int pid = 0;
  int descriptor = 0;
  uint64_t nonce = 0;  // It is in the file's name, since the descriptor may be another file's by now.
};

// Returns the path of the file that `keel run` has named in this variable, if it is still there.
std::optional<std::string> file_of_the_run(const char* variable);

// A mapping of such a file, with a lock that its holder's death releases.
class SharedFile {
 public:
  explicit SharedFile(size_t size);
  SharedFile(const FileAddress& address, size_t size);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  // Returns false if the file at that address could not be reached.
  bool is_open() const { return head_ != nullptr; }
  const FileAddress& address() const { return address_; }

  void lock();
  void unlock();

 protected:
  void* data() const { return head_ + 1; }

 private:
  struct alignas(64) Head {
    pthread_mutex_t mutex;
  };

  void map(int descriptor);

  FileAddress address_;
  const size_t length_;
  const bool is_maker_;
  Head* head_ = nullptr;
};

// A shared file that holds a `Content`, which starts as zeros.
template <class Content>
class Shared : private SharedFile {
 public:
  static_assert(std::is_trivially_copyable_v<Content>);

  // Returns null if the file cannot be reached.
  static std::shared_ptr<Shared> open(const FileAddress& address) {
    const auto file = std::make_shared<Shared>(address);
    return file->is_open() ? file : nullptr;
  }

  Shared() : SharedFile(sizeof(Content)) {}
  explicit Shared(const FileAddress& address) : SharedFile(address, sizeof(Content)) {}

  using SharedFile::address;

  // Calls use(content) under the lock.
  template <class Use>
  auto with(const Use& use) {
    const std::scoped_lock<SharedFile> held(*this);
    return use(*static_cast<Content*>(data()));
  }
};

uint64_t random_nonce();

}  // namespace keel
