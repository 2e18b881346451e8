#include "memory/stream_order.h"

#include <algorithm>

namespace keel::memory {
namespace {

// Behind a blocked stream every miss would add a fence. Past this many, the newest takes the place of the last.
constexpr size_t kMaxFences = 64;

// Returns null if the driver fails or the queue is full, since the caller holds a lock and cannot wait for room.
std::shared_ptr<Event> try_record(Stream& stream) noexcept {
  try {
    return stream.device().try_record(stream);
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool finished(const std::shared_ptr<Event>& event, const Stream& stream) {
  return event ? event->finished() : stream.idle();
}

}  // namespace

void StreamOrder::defer(Block* block) noexcept {
  block->state = Block::State::kPending;
  block->pending_events = static_cast<int>(block->uses.size());
  backlog_ += block->uses.size();
  pending_bytes_ += block->size;
  for (Stream* stream : block->uses) {
    queue_of(*stream).uses.push_back({.event = try_record(*stream), .block = block, .serial = ++serial_});
  }
  block->uses.clear();
}

void StreamOrder::fence() {
  if (pauses_ != 0) {
    return;
  }
  Fence fence{.epoch = epoch_, .unfinished = {}};
  for (Stream* stream : device_.streams()) {
    if (!stream->idle()) {
      fence.unfinished.push_back({.event = try_record(*stream), .stream = stream});
    }
  }
  ++epoch_;
  if (fences_.size() == kMaxFences) {
    fences_.pop_back();
  }
  fences_.push_back(std::move(fence));
  pass_finished_fences();
}

void StreamOrder::pass_finished_fences() {
  for (; !fences_.empty(); fences_.pop_front()) {
    auto& unfinished = fences_.front().unfinished;
    while (!unfinished.empty() && finished(unfinished.back().event, *unfinished.back().stream)) {
      unfinished.pop_back();
    }
    if (!unfinished.empty()) {
      return;
    }
    safe_epoch_ = fences_.front().epoch;
  }
}

std::optional<StreamOrder::PendingUse> StreamOrder::next_obstacle() const {
  const Queue* oldest = nullptr;
  for (const Queue& queue : queues_) {
    if (!queue.uses.empty() && queue.uses.front().event && !is_stalled(*queue.stream) &&
        (oldest == nullptr || queue.uses.front().serial < oldest->uses.front().serial)) {
      oldest = &queue;
    }
  }
  if (oldest != nullptr) {
    return PendingUse{.event = oldest->uses.front().event, .stream = oldest->stream};
  }
  const auto hopeless = [this](const PendingUse& obstacle) { return !obstacle.event || is_stalled(*obstacle.stream); };
  if (fences_.empty() || std::ranges::any_of(fences_.front().unfinished, hopeless)) {
    return std::nullopt;
  }
  return fences_.front().unfinished.back();
}

std::vector<Stream*> StreamOrder::awaited_streams() const {
  std::vector<Stream*> streams = device_.streams();
  for (const Queue& queue : queues_) {
    if (!queue.uses.empty() && &queue.stream->device() != &device_) {
      streams.push_back(queue.stream);
    }
  }
  return streams;
}

StreamOrder::Queue& StreamOrder::queue_of(Stream& stream) {
  const auto found = std::ranges::find(queues_, &stream, &Queue::stream);
  return found != queues_.end() ? *found : queues_.emplace_back(Queue{.stream = &stream, .uses = {}, .stalled_at = {}});
}

Block* StreamOrder::pop_finished(Queue& queue) {
  if (queue.uses.empty() || !finished(queue.uses.front().event, *queue.stream)) {
    return nullptr;
  }
  Block* block = queue.uses.front().block;
  queue.uses.pop_front();
  queue.stalled_at.reset();
  --backlog_;
  return block;
}

bool StreamOrder::is_stalled(const Stream& stream) const {
  const auto found = std::ranges::find(queues_, &stream, &Queue::stream);
  return found != queues_.end() && found->stalled_at == stream.turns();
}

}  // namespace keel::memory
