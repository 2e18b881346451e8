// The promises about streams and events.

#include <algorithm>
#include <numeric>
#include <thread>

#include "conformance/kit.h"

namespace keel::conformance {
namespace {

using namespace std::chrono_literals;

void calls_on_its_own_thread(const Kit& kit) {
  KeelStream* stream = kit.stream();
  std::atomic<std::thread::id> runner;
  kit.run(stream, [&] { runner = std::this_thread::get_id(); });
  kit.finish(stream);
  expect(runner.load() != std::this_thread::get_id(), "the callback ran on the caller's thread");
}

void queries(const Kit& kit) {
  KeelStream* stream = kit.stream();
  expect(kit.driver.stream_query(stream) == KEEL_OK, "a new stream is not idle");
  const auto gate = kit.block(stream);
  expect(kit.stays_busy(stream), "stream_query said that a blocked stream had finished");
  *gate = true;
  kit.queue("stream_query", [&] { return kit.driver.stream_query(stream); });
}

void synchronizes(const Kit& kit) {
  KeelStream* stream = kit.stream();
  static std::atomic<bool> done{false};
  kit.run(stream, [] {
    std::this_thread::sleep_for(100ms);
    done = true;
  });
  kit.finish(stream);
  expect(done, "stream_synchronize returned KEEL_OK before the work had finished");
}

// This queues more than a bounded queue holds, so that a full one is met too.
void keeps_order(const Kit& kit) {
  KeelStream* stream = nullptr;
  kit.driver.check(kit.driver.stream_create(kit.device, /*priority=*/-1, &stream), "stream_create");
  static std::vector<int> seen;
  std::vector<int> expected(20'000);
  std::iota(expected.begin(), expected.end(), 0);
  kit.run(stream, [] { std::this_thread::sleep_for(100ms); });
  for (const int number : expected) {
    kit.run(stream, [number] { seen.push_back(number); });
  }
  kit.finish(stream);
  expect(seen == expected, seen.size(), " of ", expected.size(), " callbacks ran, or they ran out of order");
}

void copies_payloads(const Kit& kit) {
  static Bytes seen;
  static bool aligned = true;
  KeelStream* stream = kit.stream();
  for (const size_t size : {1, 24, 1000, 300'000}) {
    Bytes payload = pattern(size, 0);
    seen.resize(size);
    const auto gate = kit.block(stream);
    const KeelCallback callback = [](const void* copy) {
      aligned &= reinterpret_cast<uintptr_t>(copy) % 8 == 0;
      std::copy_n(static_cast<const uint8_t*>(copy), seen.size(), seen.begin());
    };
    kit.queue("stream_call", [&] { return kit.driver.stream_call(stream, callback, payload.data(), size); });
    std::ranges::fill(payload, 0);
    *gate = true;
    kit.finish(stream);
    expect(seen == pattern(size, 0), "a payload of ", size, " bytes was not copied at the call");
    expect(aligned, "a payload of ", size, " bytes is not aligned");
  }
}

// The second stream runs no callback, since vendors may run all of those on one thread.
void runs_streams_apart(const Kit& kit) {
  uint8_t* block = kit.allocate(256);
  const uint8_t* host = kit.pinned(pattern(256, 0));
  KeelStream* other = kit.stream();
  kit.block(kit.stream());
  kit.copy(other, block, host, 256, KEEL_HOST_TO_DEVICE);
  kit.finish(other);
}

void events_follow_streams(const Kit& kit) {
  KeelStream* stream = kit.stream();
  KeelEvent* event = kit.event();
  expect(kit.driver.event_query(event) == KEEL_OK && kit.driver.event_synchronize(event, 10) == KEEL_OK,
         "an event that was never recorded does not count as finished");
  kit.wait(stream, event);
  for (int round = 0; round < 2; ++round) {
    const auto before = kit.block(stream);
    kit.record(stream, event);
    const auto after = kit.block(stream);
    expect(kit.driver.event_query(event) == KEEL_NOT_READY, "event_query said that an unfinished record had finished");
    *before = true;
    kit.queue("event_synchronize", [&] { return kit.driver.event_synchronize(event, 100); });
    expect(kit.driver.event_query(event) == KEEL_OK, "event_query is not KEEL_OK after event_synchronize");
    *after = true;
  }
}

void events_synchronize(const Kit& kit) {
  KeelStream* stream = kit.stream();
  static std::atomic<bool> done{false};
  kit.run(stream, [] {
    std::this_thread::sleep_for(100ms);
    done = true;
  });
  KeelEvent* event = kit.record(stream);
  kit.queue("event_synchronize", [&] { return kit.driver.event_synchronize(event, 10); });
  expect(done, "event_synchronize returned KEEL_OK before the work had finished");
}

// `meddle` does something to the event after the wait has been queued.
void check_wait(const Kit& kit, const std::function<void(KeelEvent*)>& meddle) {
  KeelStream* first = kit.stream();
  KeelStream* second = kit.stream();
  uint8_t* block = kit.allocate(8);
  const uint8_t* host = kit.pinned(Bytes(8));
  const auto gate = kit.block(first);
  KeelEvent* event = kit.record(first);
  kit.wait(second, event);
  meddle(event);
  kit.copy(second, block, host, 8, KEEL_HOST_TO_DEVICE);
  expect(kit.stays_busy(second), "the stream went on before the event's record had finished");
  *gate = true;
  kit.finish(second);
}

void waits(const Kit& kit) {
  check_wait(kit, [](KeelEvent*) {});
}

void waits_for_the_old_record(const Kit& kit) {
  check_wait(kit, [&](KeelEvent* event) { kit.record(kit.stream(), event); });
  check_wait(kit, [&](KeelEvent* event) { kit.driver.event_destroy(event); });
}

void events_outlive_streams(const Kit& kit) {
  KeelStream* stream = kit.stream();
  kit.run(stream, [] {});
  KeelEvent* event = kit.record(stream);
  kit.finish(stream);
  kit.driver.stream_destroy(stream);
  expect(kit.driver.event_query(event) == KEEL_OK, "the event is not finished");
  stream = kit.stream();
  kit.wait(stream, event);
  kit.finish(stream);
}

void times(const Kit& kit) {
  KeelStream* stream = kit.stream();
  const auto began = std::chrono::steady_clock::now();
  KeelEvent* start = kit.record(stream, kit.event(/*timing=*/true));
  kit.finish(stream);
  const auto gate = kit.block(stream);
  KeelEvent* end = kit.record(stream, kit.event(/*timing=*/true));
  double elapsed = 0;
  expect(kit.driver.event_elapsed(start, end, &elapsed) == KEEL_NOT_READY, "an unfinished event has a time");
  std::this_thread::sleep_for(50ms);
  *gate = true;
  kit.finish(stream);
  kit.driver.check(kit.driver.event_elapsed(start, end, &elapsed), "event_elapsed");
  const std::chrono::duration<double, std::milli> most = std::chrono::steady_clock::now() - began;
  expect(elapsed >= 45 && elapsed <= most.count() + 5, "between 50 and ", most.count(), " ms were measured as ",
         elapsed);
}

void has_native_streams(const Kit& kit) {
  if (kit.driver.stream_native == nullptr) {
    throw Skip("the driver has none");
  }
  void* first = nullptr;
  void* second = nullptr;
  kit.driver.check(kit.driver.stream_native(kit.stream(), &first), "stream_native");
  kit.driver.check(kit.driver.stream_native(kit.stream(), &second), "stream_native");
  expect(first != second, "two streams have the same native stream");
}

}  // namespace

std::vector<Promise> stream_promises() {
  return {
      {"callbacks run on a thread of the driver's", calls_on_its_own_thread},
      {"stream_query tells whether the work has finished", queries},
      {"stream_synchronize waits for the work", synchronizes},
      {"a stream runs its work once, in order", keeps_order},
      {"stream_call copies its payload, aligned to 8 bytes", copies_payloads},
      {"a blocked stream does not hold up another", runs_streams_apart},
      {"an event stands for the work before its latest record", events_follow_streams},
      {"event_synchronize waits for the record", events_synchronize},
      {"stream_wait_event holds the stream, and not the caller", waits},
      {"recording or destroying an event does not change a queued wait", waits_for_the_old_record},
      {"an event stays valid after its stream is destroyed", events_outlive_streams},
      {"event_elapsed gives milliseconds, once both events have finished", times},
      {"stream_native gives each stream's own", has_native_streams},
  };
}

}  // namespace keel::conformance
