#include "runtime/stream.h"

#include <algorithm>
#include <utility>

#include "runtime/device.h"
#include "runtime/event.h"
#include "runtime/process.h"

namespace keel {
namespace {

// This counts the streams that hold an error. It is nearly always zero, and then a wait has nothing to search.
std::atomic<int> g_failed_streams{0};

std::atomic<bool> g_shows_holds{false};

void add_once(std::vector<Stream*>& streams, Stream* stream) {
  if (std::ranges::find(streams, stream) == streams.end()) {
    streams.push_back(stream);
  }
}

}  // namespace

Stream::Stream(Device& device, int id, int priority)
    : device_(device), driver_(device.driver()), actor_{.device = device.index(), .stream = id} {
  driver_.check(driver_.stream_create(device.handle(), priority, &handle_), "stream_create");
}

Stream::~Stream() {
  while (driver_.stream_synchronize(handle_, kWaitSliceMs) == KEEL_NOT_READY) {
  }
  driver_.stream_destroy(handle_);
  if (error_) {
    --g_failed_streams;
  }
}

void* Stream::native() const {
  void* native = nullptr;
  driver_.check(driver_.stream_native(handle_, &native), "stream_native");
  return native;
}

void Stream::call(std::function<void()> task) {
  using Task = std::function<void()>;
  auto owned = std::make_unique<Task>(std::move(task));
  const void* const payload = owned.get();
  call([](const void* copy) { (*std::unique_ptr<Task>(*static_cast<Task* const*>(copy)))(); },
       static_cast<const void*>(&payload), sizeof(payload));
  owned.release();  // NOLINT(bugprone-unused-return-value): the driver's thread owns it now.
}

void Stream::copy(void* to, const void* from, size_t size, KeelCopyKind kind) {
  enqueue([&] { return driver_.copy_async(handle_, to, from, size, kind); }, "copy_async");
}

void Stream::record(Event& event) {
  if (!try_record(event)) {
    wait_until([&] { return try_record(event); });
  }
}

bool Stream::try_record(Event& event) {
  if (!driver_.ready(driver_.event_record(event.handle_, handle_), "event_record")) {
    return false;
  }
  event.stream_ = this;
  return true;
}

void Stream::wait(const Event& event) {
  Stream* source = event.stream_;
  if (source == nullptr || source == this) {
    return;
  }
  note_hold(true);
  enqueue([&] { return driver_.stream_wait_event(handle_, event.handle_); }, "stream_wait_event");
  note_hold(false);
  const std::scoped_lock lock(error_mutex_);
  add_once(sources_, source);
}

void Stream::wait(Stream& other) { wait(*other.device().record(other)); }

void Stream::show_holds() { g_shows_holds = true; }

void Stream::note_hold(bool is_held) {
  struct Note {
    Stream* stream;
    bool is_held;
  };
  const auto apply = [](const void* payload) {
    const Note& note = *static_cast<const Note*>(payload);
    note.stream->is_held_.store(note.is_held, std::memory_order_relaxed);
    note.stream->holds_.fetch_add(1, std::memory_order_relaxed);
  };
  if (const Note note{.stream = this, .is_held = is_held}; g_shows_holds.load(std::memory_order_relaxed)) {
    call(apply, &note, sizeof(note));
  }
}

void Stream::drain() {
  if (idle()) {
    return;
  }
  // An event fixes the goal, which other threads' launches would otherwise keep moving.
  device_.record(*this)->wait();
}

void Stream::synchronize() {
  drain();
  raise_error();
}

void Stream::fail(std::exception_ptr error, bool fatal) noexcept {
  const std::scoped_lock lock(error_mutex_);
  if (!error_) {
    ++g_failed_streams;
  }
  if (!error_ || (fatal && !error_is_fatal_)) {
    error_ = std::move(error);
    error_is_fatal_ = fatal;
  }
}

bool Stream::has_failed() {
  const std::scoped_lock lock(error_mutex_);
  return error_ != nullptr;
}

void Stream::raise_error() {
  device_.raise_if_lost();
  if (g_failed_streams == 0) {
    return;
  }
  std::vector<Stream*> streams{this};
  for (size_t next = 0; next < streams.size(); ++next) {
    Stream& stream = *streams[next];
    const std::scoped_lock lock(stream.error_mutex_);
    if (stream.error_) {
      --g_failed_streams;
      if (stream.error_is_fatal_) {
        stream.device_.lose(stream.error_);
      }
      process::note_failure_raised();
      std::rethrow_exception(std::exchange(stream.error_, nullptr));
    }
    for (Stream* source : stream.sources_) {
      add_once(streams, source);
    }
  }
}

}  // namespace keel
