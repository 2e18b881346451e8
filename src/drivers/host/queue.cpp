#include "queue.h"

#include <pthread.h>

#include <cstring>
#include <new>
#include <vector>

namespace keel::host {
namespace {

constexpr std::chrono::milliseconds kRoomTimeout{10};

}  // namespace

Queue::~Queue() {
  if (worker_.joinable()) {
    while (!push([this] { stopping_ = true; })) {
    }
    worker_.join();
  }
}

bool Queue::push(KeelCallback callback, const void* payload, size_t size) {
  if (size > kLargestPayload) [[unlikely]] {
    return push_large(callback, payload, size);
  }
  // An entry takes whole cache lines, so that the worker never reads a line that is being written.
  const size_t length = (sizeof(Entry) + size + kCacheLine - 1) / kCacheLine * kCacheLine;

  std::unique_lock lock(push_mutex_);
  if (!worker_.joinable()) [[unlikely]] {
    start();
  }
  while (!has_room(2 * length)) {  // The padding is shorter than the entry.
    // Waiting for half of the ring lets both sides work in long runs.
    const uint64_t half_drained = head_ - (kRingSize / 2);
    lock.unlock();
    if (!finished_->wait(half_drained, kRoomTimeout)) {
      return false;
    }
    lock.lock();
  }
  if (const size_t to_end = kRingSize - (head_ % kRingSize); to_end < length) {
    new (entry_at(head_)) Entry{.callback = nullptr, .length = to_end};
    head_ += to_end;
  }
  auto* entry = new (entry_at(head_)) Entry{.callback = callback, .length = length};
  if (size != 0) {
    std::memcpy(entry + 1, payload, size);
  }
  head_ += length;
  queued_.advance(head_);
  // The worker read this line on the last lap; fetching it now spares a later push the wait.
  __builtin_prefetch(entry_at(head_ + (4 * kCacheLine)), /*rw=*/1);
  return true;
}

bool Queue::push_large(KeelCallback callback, const void* payload, size_t size) {
  const auto* bytes = static_cast<const std::byte*>(payload);
  return push_owned([callback, copy = std::vector<std::byte>(bytes, bytes + size)] { callback(copy.data()); });
}

bool Queue::has_room(size_t length) {
  if (head_ + length > limit_) {
    limit_ = finished_->value() + kRingSize;
  }
  return head_ + length <= limit_;
}

Queue::Entry* Queue::entry_at(uint64_t position) const {
  return reinterpret_cast<Entry*>(&ring_->bytes[position % kRingSize]);
}

void Queue::start() {
  ring_ = std::make_unique_for_overwrite<Ring>();
  worker_ = std::thread(&Queue::work, this);
}

void Queue::work() {
  pthread_setname_np(pthread_self(), "keel-stream");
  for (uint64_t position = 0; !stopping_;) {
    queued_.wait(position + 1);
    for (const uint64_t end = queued_.value(); position < end;) {
      const Entry* entry = entry_at(position);
      position += entry->length;
      if (entry->callback != nullptr) {
        entry->callback(entry + 1);
      }
      finished_->advance(position);
    }
  }
}

}  // namespace keel::host
