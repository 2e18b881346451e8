#include "distributed/ddp_timer.h"

#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include <cmath>
#include <map>

#include "core/backend.h"

namespace keel::distributed {
namespace {

// DDP times only some steps, so a program cannot rely on these waits for order, and the sanitizer is not told of them.
class DdpTimer final : public c10d::Timer {
 public:
  explicit DdpTimer(c10::Device device) : index_(backend::checked_index(device)) {}

  void record(Event moment) override {
    Timer::record(moment);
    Stream& stream = backend::current_stream(index_);
    if (stream.capture() != nullptr) {
      events_.erase(moment);
    } else {
      stream.record(events_.try_emplace(moment, stream.device(), /*timing=*/true).first->second);
    }
  }

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    if (!events_.contains(start) || !events_.contains(end)) {
      return std::nullopt;
    }
    events_.at(start).wait();
    events_.at(end).wait();
    const double milliseconds = events_.at(start).milliseconds_until(events_.at(end));
    // After a step with no backward pass, the end is an earlier step's.
    return milliseconds < 0 ? std::nullopt : std::optional<int64_t>(std::llround(milliseconds * 1e6));
  }

 private:
  const int index_;
  std::map<Event, keel::Event> events_;
};

}  // namespace

void register_ddp_timer() {
  c10d::TimerRegistry()->Register(
      target().type, [](c10::Device device) { return std::make_unique<DdpTimer>(device); }, c10::REGISTRY_PREFERRED);
}

}  // namespace keel::distributed
