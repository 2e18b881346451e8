#include "chip.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace chip {
namespace {

struct Page {
  int device;
  size_t size;
};

// An allocation, or a mapped page.
struct Span {
  int device;
  size_t size;
  std::byte* real;
  bool accessible = true;
  bool is_page = false;
};

struct Memory {
  std::recursive_mutex mutex;
  std::map<const std::byte*, Span, std::greater<>> spans;
  std::map<const std::byte*, size_t, std::greater<>> ranges;
  std::map<int, size_t> used;
  std::multimap<const std::byte*, size_t> busy;  // What queued copies will touch.
};

Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(memory().mutex); }

std::byte* bytes(const void* address) { return static_cast<std::byte*>(const_cast<void*>(address)); }

std::byte* fresh(size_t size, int protection) {
  return bytes(mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

template <class Map>
auto* containing(Map& map, const void* address, const auto& size_of) {
  const auto found = map.lower_bound(bytes(address));
  return found != map.end() && bytes(address) < found->first + size_of(found->second) ? &*found : nullptr;
}

auto* span_at(const void* address) {
  return containing(memory().spans, address, [](const Span& span) { return span.size; });
}

auto* range_at(const void* address) { return containing(memory().ranges, address, std::identity()); }

bool take(int device, size_t size) {
  const auto held = lock();
  const bool fits = size <= free_bytes(device);
  memory().used[device] += fits ? size : 0;
  return fits;
}

Span remove(void* address, bool is_page) {
  const auto found = memory().spans.find(bytes(address));
  require(found != memory().spans.end() && found->second.is_page == is_page,
          "a free or an unmap must name a whole allocation or page");
  const Span span = found->second;
  const auto touches = [&](const auto& use) {
    return use.first < bytes(address) + span.size && bytes(address) < use.first + use.second;
  };
  require(std::ranges::none_of(memory().busy, touches), "frees do not wait for queued work");
  memory().spans.erase(found);
  return span;
}

// The CPU's address, and how many bytes follow it.
std::pair<std::byte*, size_t> translate(const void* address) {
  const auto held = lock();
  const auto* found = span_at(address);
  if (found == nullptr) {
    require(range_at(address) == nullptr, "an address has no page");
    return {bytes(address), SIZE_MAX};
  }
  require(found->second.accessible, "a new mapping is unusable until access is granted");
  const size_t offset = bytes(address) - found->first;
  return {found->second.real + offset, found->second.size - offset};
}

constinit thread_local bool t_in_callback = false;
constinit thread_local const int* t_context = nullptr;
constinit thread_local int t_last_error = 0;
constinit std::atomic<bool> g_is_lost = false;

}  // namespace

void require(bool holds, const char* rule) {
  if (!holds) {
    std::fprintf(stderr, "stand-in: broken rule: %s\n", rule);
    std::abort();
  }
}

int device_count() {
  const char* count = std::getenv("STANDIN_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  return count != nullptr ? count[0] - '0' : 2;
}

bool has(const char* variable) { return std::getenv(variable) != nullptr; }  // NOLINT(concurrency-mt-unsafe)

const int*& context() { return t_context; }

int& last_error() { return t_last_error; }

void standin_lose_device() { g_is_lost = true; }

bool is_lost() { return g_is_lost; }

size_t free_bytes(int device) {
  const auto held = lock();
  return kCapacity - memory().used[device];
}

void* expose(int device, void* real, size_t size) {
  std::byte* address = fresh(size + 4096, PROT_NONE) + (reinterpret_cast<uintptr_t>(real) % 4096);
  const auto held = lock();
  memory().spans[address] = {.device = device, .size = size, .real = bytes(real)};
  return address;
}

void* allocate(int device, size_t size, size_t skew) {
  if (!take(device, size)) {
    return nullptr;
  }
  std::byte* real = fresh(size + skew, PROT_READ | PROT_WRITE) + skew;
  if (device != kHost) {
    return expose(device, real, size);
  }
  const auto held = lock();
  memory().spans[real] = {.device = kHost, .size = size, .real = real};
  return real;
}

void free(void* address, bool on_host) {
  const auto held = lock();
  const Span span = remove(address, /*is_page=*/false);
  require(on_host == (span.device == kHost), "pinned and device memory have different frees");
  const size_t skew = reinterpret_cast<uintptr_t>(span.real) % 4096;
  munmap(span.real - skew, span.size + skew);
  memory().used[span.device] -= span.size;
}

void* reserve(size_t size) {
  require(size % kPage == 0, "a range is a multiple of the granularity");
  std::byte* address = fresh(size + kPage, PROT_NONE);
  address += -reinterpret_cast<uintptr_t>(address) % kPage;
  const auto held = lock();
  memory().ranges[address] = size;
  return address;
}

void unreserve(void* address) {
  const auto held = lock();
  const auto range = memory().ranges.extract(bytes(address));
  require(!range.empty(), "only a whole range can be freed");
  const auto last = memory().spans.upper_bound(bytes(address) + range.mapped());
  require(last == memory().spans.end() || last->first < bytes(address), "a range must be empty when it is freed");
  munmap(address, range.mapped());
}

void* create_page(int device, size_t size) {
  require(size != 0 && size % kPage == 0, "a page is a multiple of the granularity");
  return take(device, size) ? new Page{.device = device, .size = size} : nullptr;
}

void destroy_page(void* page) {
  const std::unique_ptr<Page> owned(static_cast<Page*>(page));
  const auto held = lock();
  memory().used[owned->device] -= owned->size;
}

void map(void* address, size_t size, void* handle, bool accessible) {
  const Page& page = *static_cast<Page*>(handle);
  const auto held = lock();
  require(size == page.size, "a map covers exactly one whole handle");
  require(reinterpret_cast<uintptr_t>(address) % kPage == 0 && range_at(address) != nullptr &&
              range_at(bytes(address) + size - 1) == range_at(address),
          "a map is aligned, and inside one range");
  require(span_at(address) == nullptr && span_at(bytes(address) + size - 1) == nullptr, "maps do not overlap");
  if (page.device == kHost) {
    mprotect(address, size, PROT_READ | PROT_WRITE);
  }
  memory().spans[bytes(address)] = {.device = page.device,
                                    .size = size,
                                    .real = page.device == kHost ? bytes(address) : fresh(size, PROT_READ | PROT_WRITE),
                                    .accessible = accessible,
                                    .is_page = true};
}

void grant_access(void* address, size_t size, int device) {
  const auto held = lock();
  auto* found = span_at(address);
  require(found != nullptr && found->second.size == size && found->second.device == device,
          "access is granted to a mapped page");
  found->second.accessible = true;
}

void unmap(void* address, size_t size) {
  const auto held = lock();
  const Span span = remove(address, /*is_page=*/true);
  require(size == 0 || size == span.size, "a mapping can be unmapped only whole");
  span.device == kHost ? mprotect(address, span.size, PROT_NONE) : munmap(span.real, span.size);
}

int owner(const void* address) {
  const auto held = lock();
  return span_at(address) != nullptr ? span_at(address)->second.device : kHost;
}

bool is_pinned(const void* address) {
  const auto held = lock();
  return span_at(address) != nullptr && owner(address) == kHost;
}

namespace {

std::atomic<int> g_copies{0};

void move_bytes(void* to, const void* from, size_t size) {
  for (size_t done = 0; done < size;) {
    const auto [target, room] = translate(bytes(to) + done);
    const auto [source, left] = translate(bytes(from) + done);
    const size_t piece = std::min({room, left, size - done});
    std::memmove(target, source, piece);
    done += piece;
  }
}

}  // namespace

void copy(void* to, const void* from, size_t size) { copy_rows(to, from, size, size, 1); }

void copy_rows(void* to, const void* from, size_t width, size_t pitch, size_t rows) {
  ++g_copies;
  for (size_t row = 0; row < rows; ++row) {
    move_bytes(bytes(to) + (row * pitch), bytes(from) + (row * pitch), width);
  }
}

int standin_copies() { return g_copies; }

struct Stream::State {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;  // An empty one stops the worker.
  std::thread worker;
};

Stream::Stream(int device) : device(device), state_(std::make_unique<State>()) {
  state_->worker = std::thread([&state = *state_] {
    for (std::unique_lock held(state.mutex);; state.tasks.pop_front(), state.changed.notify_all()) {
      state.changed.wait(held, [&] { return !state.tasks.empty(); });
      const auto& task = state.tasks.front();
      if (!task) {
        return;
      }
      held.unlock();
      task();
      held.lock();
    }
  });
}

Stream::~Stream() {
  push(nullptr);
  state_->worker.join();
}

void Stream::push(std::function<void()> task) {
  const std::scoped_lock held(state_->mutex);
  state_->tasks.push_back(std::move(task));
  state_->changed.notify_all();
}

// Vendors may run the callbacks of all streams on one thread.
void Stream::push_callback(void (*function)(void*), void* argument) {
  push([=] {
    static std::mutex one_at_a_time;
    const std::scoped_lock held(one_at_a_time);
    run_callback(function, argument);
  });
}

void Stream::push_copy(void* to, const void* from, size_t size) {
  auto held = lock();
  const std::array uses{memory().busy.emplace(bytes(to), size), memory().busy.emplace(bytes(from), size)};
  held.unlock();
  push([=] {
    copy(to, from, size);
    const auto again = lock();
    memory().busy.erase(uses[0]);
    memory().busy.erase(uses[1]);
  });
}

bool Stream::idle() const {
  const std::scoped_lock held(state_->mutex);
  return state_->tasks.empty();
}

void Stream::wait() const {
  std::unique_lock held(state_->mutex);
  state_->changed.wait(held, [&] { return state_->tasks.empty(); });
}

bool in_callback() { return t_in_callback; }

void run_callback(void (*function)(void*), void* argument) {
  t_in_callback = true;
  function(argument);
  t_in_callback = false;
}

Record record_on(Stream& stream) {
  const auto stamp = std::make_shared<std::promise<double>>();
  Record record = stamp->get_future();
  stream.push([stamp] {
    stamp->set_value(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count());
  });
  return record;
}

bool is_done(const Record& record) {
  return !record.valid() || record.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace chip
