#include "stream.h"

#include <algorithm>

namespace {

using namespace keel::ascend;

constexpr int32_t kReportWaitMs = 100;
constexpr size_t kMostRelays = 16;

bool has_finished(void* event) {
  int status = 0;
  KEEL_ACL(QueryEventStatus, event, &status);
  return status == kEventDone;
}

// Looking at two for each that is added keeps the list short.
void retire(KeelDevice* device, void* event) {
  bind(device);
  const std::scoped_lock lock(device->mutex);
  auto& retired = device->retired_events;
  retired.push_back(event);
  for (int looks = 0; looks < 2 && !retired.empty(); ++looks) {
    void* oldest = retired.front();
    retired.pop_front();
    has_finished(oldest) ? KEEL_ACL(DestroyEvent, oldest) : retired.push_back(oldest);
  }
}

KeelEvent::Record record_on(const KeelStream& stream, void* event) {
  if (const int result = api().RecordEvent(event, stream.handle); result != 0) {
    api().DestroyEvent(event);
    check(result, "aclrtRecordEvent");
  }
  return {event, [owner = stream.device](void* old) { keel::driver::quietly<retire>(owner, old); }};
}

// Prefers an idle relay, so that a wait is not held up by an unrelated one.
KeelStream& choose_relay(KeelDevice* device) {
  auto& relays = device->relays;
  if (const auto idle = std::ranges::find_if(relays, &KeelStream::idle); idle != relays.end()) {
    return **idle;
  }
  return relays.size() < kMostRelays ? *relays.emplace_back(std::make_unique<KeelStream>(device))
                                     : *relays[device->relayed++ % kMostRelays];
}

}  // namespace

// The priority is left at 0, as by Ascend's own PyTorch backend.
KeelStream::KeelStream(KeelDevice* device) : device(device) {
  bind(device);
  KEEL_ACL(CreateStreamWithConfig, &handle, 0, kFastLaunchAndSync);
}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only before there is a stream.
KeelStream::~KeelStream() {
  api().SetCurrentContext(device->context);
  if (reporter_.joinable()) {
    api().UnSubscribeReport(reporter_.native_handle(), handle);
    reporter_ = {};
  }
  api().DestroyStream(handle);
}

bool KeelStream::idle() const {
  int status = 0;
  bind(device);
  KEEL_ACL(StreamQuery, handle, &status);
  return status == kStreamDone;
}

void KeelStream::call(void (*function)(void*), void* argument) {
  bind(device);
  if (api().LaunchHostFunc != nullptr) {
    KEEL_ACL(LaunchHostFunc, handle, function, argument);
    return;
  }
  std::call_once(subscribed_, [this] {
    reporter_ = std::jthread([context = device->context](const std::stop_token& stop) {
      api().SetCurrentContext(context);
      while (!stop.stop_requested()) {
        api().ProcessReport(kReportWaitMs);  // It fails at each time-out.
      }
    });
    KEEL_ACL(SubscribeReport, reporter_.native_handle(), handle);
  });
  KEEL_ACL(LaunchCallback, function, argument, /*block*/ 1, handle);
}

void KeelEvent::record(KeelStream& stream) {
  void* event = nullptr;
  bind(device);
  KEEL_ACL(CreateEvent, &event, kWaitableAndQueryable | (timing_ ? kTiming : 0));
  Record record = record_on(stream, event);
  const std::scoped_lock lock(mutex_);
  latest_.swap(record);
}

KeelEvent::Record KeelEvent::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

bool KeelEvent::hold_elsewhere(KeelStream& stream) const {
  const Record own = latest();
  void* event = nullptr;
  bind(device);
  if (api().IpcGetEventHandle == nullptr || api().CreateEvent(&event, kBetweenProcesses) != 0) {
    return false;
  }
  const std::scoped_lock lock(device->relays_mutex);
  const KeelStream& relay = choose_relay(device);
  KEEL_ACL(StreamWaitEvent, relay.handle, own.get());
  const Record shared = record_on(relay, event);
  bind(stream.device);
  KEEL_ACL(StreamWaitEvent, stream.handle, shared.get());
  return true;
}

bool KeelEvent::finished() const {
  const Record record = latest();
  bind(device);
  return !record || has_finished(record.get());
}
