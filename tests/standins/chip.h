#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>

// The imaginary hardware behind the stand-ins for vendors' libraries. The CPU cannot address its memory, and whatever
// would be undefined on a real chip ends the process with a message.
#pragma GCC visibility push(default)
namespace chip {

inline constexpr size_t kPage = size_t{2} << 20;
inline constexpr size_t kCapacity = size_t{2} << 30;
inline constexpr int kHost = -1;  // In place of a device.

void require(bool holds, const char* rule);

// STANDIN_DEVICES, or 2.
int device_count();

// Whether the variable is set: STANDIN_NETWORK puts each rank on a machine of its own, and STANDIN_NO_PEERS keeps the
// devices apart.
bool has(const char* variable);

// Each thread's context, which points to its device's index; and its last error.
const int*& context();
int& last_error();

// From this call on, which tests make, every launch fails.
extern "C" void standin_lose_device();
bool is_lost();

// Memory. These return null if the device is full. `skew` misaligns an allocation as far as the vendor may.
size_t free_bytes(int device);
void* allocate(int device, size_t size, size_t skew);
void free(void* address, bool on_host);

void* reserve(size_t size);
void unreserve(void* address);
void* create_page(int device, size_t size);
void destroy_page(void* page);
void map(void* address, size_t size, void* handle, bool accessible);
void grant_access(void* address, size_t size, int device);
void unmap(void* address, size_t size);  // A size of 0 means whatever is there.

// Makes the CPU's memory appear at a device address.
void* expose(int device, void* real, size_t size);

// Whose an address is. Pinned and pageable memory are both the host's.
int owner(const void* address);
bool is_pinned(const void* address);

// Reads or writes now, as a stream's work does.
void copy(void* to, const void* from, size_t size);

void copy_rows(void* to, const void* from, size_t width, size_t pitch, size_t rows);

// How many copies have been made. All the rows of one count once.
extern "C" int standin_copies();

class Stream {
 public:
  explicit Stream(int device);
  ~Stream();

  void push(std::function<void()> task);
  void push_callback(void (*function)(void*), void* argument);
  void push_copy(void* to, const void* from, size_t size);
  bool idle() const;
  void wait() const;

  const int device;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

bool in_callback();
void run_callback(void (*function)(void*), void* argument);

// One record of an event, which gives its time in milliseconds.
using Record = std::shared_future<double>;
Record record_on(Stream& stream);
bool is_done(const Record& record);

}  // namespace chip
#pragma GCC visibility pop
