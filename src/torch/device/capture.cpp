#include "device/capture.h"

#include "device/profiler.h"
#include "device/sanitizing.h"

namespace keel {

std::shared_ptr<Capture> Capture::Mark::open_capture() const {
  const auto alive = capture.lock();
  return alive && alive->origin_.capture() == alive.get() ? alive : nullptr;
}

void Capture::begin() {
  TORCH_CHECK(origin_.id() != Device::kDefaultStream, "Graphs must be captured on a non-default stream. ",
              "(However, after capture, it's ok to replay them on the default stream.)");
  TORCH_CHECK(origin_.capture() == nullptr, "This stream is already capturing a graph");
  streams_[&origin_];
  origin_.set_capture(this);
}

void Capture::end() {
  std::unique_lock lock(mutex_);
  const auto is_joined = [&](const auto& last) { return streams_.at(&origin_).includes(last.second); };
  const bool joined = std::ranges::all_of(last_steps_, is_joined);
  lock.unlock();
  abandon();
  TORCH_CHECK(spoilt_by_.empty(), "The capture failed because of an earlier error: ", spoilt_by_, " was not permitted");
  TORCH_CHECK(joined, "The capturing stream has unjoined work: before the capture ends, it must wait for every stream ",
              "that was forked from it");
}

void Capture::abandon() noexcept {
  const std::scoped_lock lock(mutex_);
  for (const auto& [stream, clock] : std::exchange(streams_, {})) {
    stream->set_capture(nullptr);
    if (g_sanitizer != nullptr) {
      // The captured launches have been checked against each other, but none has run, so none can race later.
      g_sanitizer->order_after(sanitizer::Actor::host(), g_sanitizer->clock_of(actor_of(*stream)));
    }
  }
}

Capture::Mark Capture::mark(Stream& stream) {
  const std::scoped_lock lock(mutex_);
  return {.capture = weak_from_this(), .clock = streams_.at(&stream)};
}

void Capture::wait(Stream& stream, const Mark* mark) {
  const auto source = mark != nullptr ? mark->open_capture() : nullptr;
  if (stream.capture() != source.get()) {
    forbid(stream, "waiting for work that is outside the graph");
  }
  if (!source) {
    return;
  }
  if (&stream.device() != &source->origin_.device()) {
    source->refuse("using a second device");
  }
  const std::scoped_lock lock(source->mutex_);
  source->streams_[&stream].join(mark->clock);
  stream.set_capture(source.get());
}

void Capture::refuse(std::string_view what) {
  const std::scoped_lock lock(mutex_);
  spoilt_by_ = spoilt_by_.empty() ? what : spoilt_by_;
  TORCH_CHECK(false, "Keel error: operation not permitted when stream is capturing: ", what);
}

std::unique_lock<std::mutex> Capture::step(Stream& stream) {
  std::unique_lock lock(mutex_);
  last_steps_.insert_or_assign(&stream, streams_.at(&stream).tick(actor_of(stream)));
  return lock;
}

void queue_bytes(Stream& stream, void* to, const void* from, size_t bytes, KeelCopyKind kind) {
  if (Capture* capture = stream.capture()) [[unlikely]] {
    capture->add_copy(stream, to, from, bytes, kind);
    return;
  }
  const Profiled profiled(stream, kind, bytes);
  stream.copy(to, from, bytes, kind);
}

void note_accesses(const Stream& stream, std::string_view op, c10::ArrayRef<sanitizer::Operand> operands) {
  g_sanitizer->launch(actor_of(stream), op, operands);
  if (Capture* capture = stream.capture()) {
    capture->add_accesses(op, operands);
  }
}

}  // namespace keel
