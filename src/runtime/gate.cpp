#include "runtime/gate.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "runtime/process.h"
#include "runtime/stream.h"

namespace keel {
namespace {

using Seconds = std::chrono::duration<double>;

// This is longer than any run, and short enough for the clock's arithmetic.
constexpr Seconds kForever = std::chrono::years(10);

// All gates share one, since they are rare and exit must reach every one.
struct Signal {
  std::mutex mutex;
  std::condition_variable changed;
};

Signal& signal() {
  static auto* const instance = new Signal;  // It is never destroyed, since workers outlive static objects.
  return *instance;
}

// `open` is null for a plain delay.
void queue_stop(Stream& stream, const std::shared_ptr<bool>& open, Seconds at_most) {
  stream.call([&stream, open, at_most] {
    std::unique_lock lock(signal().mutex);
    signal().changed.wait_for(lock, std::min(at_most, kForever), [&] { return process::exiting() || (open && *open); });
    lock.unlock();
    stream.take_turn();
  });
}

}  // namespace

void Gate::hold(Stream& stream, Seconds at_most) { queue_stop(stream, open_, at_most); }

void Gate::sleep(Stream& stream, Seconds duration) { queue_stop(stream, nullptr, duration); }

void Gate::open() {
  if (!process::forked()) {
    const std::scoped_lock lock(signal().mutex);
    *open_ = true;
    signal().changed.notify_all();
  }
}

void Gate::wake_all() {
  const std::scoped_lock lock(signal().mutex);
  signal().changed.notify_all();
}

}  // namespace keel
