#include "runtime/gate.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "runtime/process.h"
#include "runtime/stream.h"

namespace keel {
namespace {

using Seconds = std::chrono::duration<double>;

// Longer than any run, and short enough for the clock's arithmetic.
constexpr Seconds kForever = std::chrono::years(10);

// One for all gates: they are rare, and exit must reach every one.
struct Signal {
  std::mutex mutex;
  std::condition_variable changed;
};

Signal& signal() {
  static auto* const instance = new Signal;  // Never destroyed, since workers outlive static objects.
  return *instance;
}

struct Stop {
  Stream& stream;
  std::shared_ptr<bool> open;  // Null for a plain delay.
  Seconds at_most;
};

void wait_at(const void* payload) {
  const std::unique_ptr<Stop> stop(*static_cast<Stop* const*>(payload));
  std::unique_lock lock(signal().mutex);
  signal().changed.wait_for(lock, stop->at_most, [&] { return process::exiting() || (stop->open && *stop->open); });
  lock.unlock();
  stop->stream.take_turn();
}

void queue_stop(Stream& stream, std::shared_ptr<bool> open, Seconds at_most) {
  auto stop =
      std::make_unique<Stop>(Stop{.stream = stream, .open = std::move(open), .at_most = std::min(at_most, kForever)});
  const void* const payload = stop.get();
  stream.call(wait_at, static_cast<const void*>(&payload), sizeof(payload));
  stop.release();  // NOLINT(bugprone-unused-return-value): the worker owns it now.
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
