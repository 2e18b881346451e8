#include "device/profiler.h"

#include <kineto/libkineto.h>
#include <kineto/output_base.h>
#include <kineto/time_since_epoch.h>
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>

#include <deque>

#include "device/backend.h"
#include "runtime/error.h"
#include "runtime/process.h"

namespace keel {
namespace {

using libkineto::ActivityType;

// The operators that this thread is inside.
thread_local std::vector<uint64_t> t_operators;

// Kineto's clock.
int64_t now_ns() { return libkineto::timeSinceEpoch(std::chrono::system_clock::now()); }

// An event whose time on the host's clock is known, from which a device's other events are measured.
class Origin {
 public:
  explicit Origin(Device& device) {
    Stream& idle = device.lease_stream();
    // The event has happened when the wait ends, so work is never shown earlier than it ran. The best of a few tries
    // is late by little.
    for (int64_t least = INT64_MAX, tries = 0; tries < 5; ++tries) {
      auto event = std::make_unique<Event>(device, /*timing=*/true);
      const int64_t before = now_ns();
      idle.record(*event);
      event->wait();
      if (const int64_t after = now_ns(); after - before < least) {
        least = after - before;
        event_ = std::move(event);
        time_ns_ = after;
      }
    }
    device.return_stream(idle);
  }

  int64_t time_of(const Event& event) const { return time_ns_ + std::llround(event_->milliseconds_until(event) * 1e6); }

 private:
  std::unique_ptr<Event> event_;
  int64_t time_ns_ = 0;
};

}  // namespace

// Events work with every driver, and are stamped by the device.
struct Profiled::Span {
  Span(Stream& stream, std::string_view name, size_t copied_bytes)
      : stream(stream), name(name), copied_bytes(copied_bytes) {}

  Stream& stream;
  const std::string name;
  const size_t copied_bytes;
  const uint64_t operator_id = t_operators.empty() ? 0 : t_operators.back();
  const int32_t thread = libkineto::systemThreadId();
  const int64_t launch_began = now_ns();
  int64_t launch_ended = 0;
  Event start{stream.device(), /*timing=*/true};
  Event end{stream.device(), /*timing=*/true};
};

class Profiled::Session final : public libkineto::IActivityProfilerSession {
 public:
  // Spans may end on any thread, even as the session stops.
  struct Inbox {
    std::mutex mutex;
    std::deque<std::unique_ptr<Span>> spans;
  };

  static Inbox& inbox() {
    static auto* const instance = new Inbox;
    return *instance;
  }

  void start() override {
    take_spans();
    g_active = true;
  }

  void stop() override {
    g_active = false;
    spans_ = take_spans();
  }

  void pushCorrelationId(uint64_t id) override { t_operators.push_back(id); }

  void popCorrelationId() override {
    if (!t_operators.empty()) {
      t_operators.pop_back();
    }
  }

  void processTrace(libkineto::ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, now_ns(), 0);
  }

  void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback find_operator,
                    int64_t began, int64_t /*ended*/) override try {
    std::map<Device*, Origin> origins;
    std::set<const Stream*> lanes;
    for (const auto& span : std::exchange(spans_, {})) {
      Device& device = span->stream.device();
      span->end.wait();
      if (const int id = span->stream.id(); lanes.insert(&span->stream).second) {
        logger.handleResourceInfo(
            {.id = id, .sortIndex = id, .deviceId = device.index(), .name = concat("stream ", id)}, began);
      }
      log(logger, *span, origins.try_emplace(&device, device).first->second,
          find_operator(static_cast<int32_t>(span->operator_id)));
    }
  } catch (const std::exception& error) {
    errors_.emplace_back(error.what());
  }

  std::vector<std::string> errors() override { return errors_; }
  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }  // Kineto names them.
  std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override { return std::move(trace_); }

 private:
  static std::deque<std::unique_ptr<Span>> take_spans() {
    const std::scoped_lock lock(inbox().mutex);
    return std::exchange(inbox().spans, {});
  }

  // The launch on its thread and the work on its stream, with an arrow between them.
  void log(libkineto::ActivityLogger& logger, const Span& span, const Origin& origin,
           const libkineto::ITraceActivity* op) {
    const bool is_copy = span.copied_bytes != 0;
    const auto id = static_cast<int32_t>(trace_->activities.size() / 2) + 1;
    const auto add = [&](ActivityType type, const std::string& name, int64_t start, int64_t end) -> auto& {
      trace_->emplace_activity(trace_->span, type, name);
      libkineto::GenericTraceActivity& activity = *trace_->activities.back();
      activity.startTime = start;
      activity.endTime = end;
      activity.id = id;
      activity.linked = op;
      activity.flow.id = id;
      activity.flow.type = libkineto::kLinkAsyncCpuGpu;
      activity.addMetadata("correlation", id);
      return activity;
    };
    auto& launch = add(ActivityType::PRIVATEUSE1_RUNTIME, is_copy ? "keelMemcpy" : "keelLaunchKernel",
                       span.launch_began, span.launch_ended);
    launch.device = libkineto::processId();
    launch.resource = launch.threadId = span.thread;
    launch.flow.start = 1;
    launch.log(logger);

    auto& work = add(is_copy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL, span.name,
                     origin.time_of(span.start), origin.time_of(span.end));
    work.device = span.stream.device().index();
    work.resource = span.stream.id();
    work.addMetadata("device", work.device);
    work.addMetadata("stream", work.resource);
    if (is_copy) {
      work.addMetadata("bytes", span.copied_bytes);
    }
    work.log(logger);
  }

  std::deque<std::unique_ptr<Span>> spans_;
  std::unique_ptr<libkineto::CpuTraceBuffer> trace_ = std::make_unique<libkineto::CpuTraceBuffer>();
  std::vector<std::string> errors_;
};

void Profiled::begin(Stream& stream, std::string_view name, size_t copied_bytes) {
  // Named as a call, so that tables do not merge a kernel's row with its operator's.
  auto span =
      std::make_unique<Span>(stream, copied_bytes != 0 ? std::string(name) : concat("keel(", name, ")"), copied_bytes);
  stream.record(span->start);
  span_ = span.release();
}

void Profiled::end() noexcept {
  std::unique_ptr<Span> span(span_);
  const Uninterruptible uninterruptible;
  try {
    span->stream.record(span->end);
    span->launch_ended = now_ns();
    const std::scoped_lock lock(Session::inbox().mutex);
    Session::inbox().spans.push_back(std::move(span));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next synchronisation raises it.
  }
}

void register_profiler() {
  class Profiler final : public libkineto::IActivityProfiler {
   public:
    const std::string& name() const override { return name_; }
    const std::set<ActivityType>& availableActivities() const override { return activities_; }

    std::unique_ptr<libkineto::IActivityProfilerSession> configure(const std::set<ActivityType>& wanted,
                                                                   const libkineto::Config& /*config*/) override {
      return wanted.contains(ActivityType::CONCURRENT_KERNEL) && !process::forked()
                 ? std::make_unique<Profiled::Session>()
                 : nullptr;
    }

    std::unique_ptr<libkineto::IActivityProfilerSession> configure(int64_t /*start_ms*/, int64_t /*duration_ms*/,
                                                                   const std::set<ActivityType>& wanted,
                                                                   const libkineto::Config& config) override {
      return configure(wanted, config);
    }

   private:
    const std::string name_ = "keel";
    const std::set<ActivityType> activities_{ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY,
                                             ActivityType::PRIVATEUSE1_RUNTIME};
  };
  torch::profiler::impl::PrivateUse1ProfilerRegistry::instance().registerFactory(
      [] { return std::make_unique<Profiler>(); });
}

}  // namespace keel
