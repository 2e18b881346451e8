#pragma once

#include <atomic>
#include <memory>

#include "descriptors.h"
#include "futex/event_count.h"

namespace keel::host {

// A mapping of a file that has no name, so that nothing is left when its last process dies. After the caller's bytes it
// holds an EventCount, which wakes those who wait for one of its words to change.
class SharedMemory {
 public:
  static Descriptor create(size_t size);

  SharedMemory(const Descriptor& file, size_t size);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::byte* data() const { return data_; }
  std::atomic_ref<uint64_t> word(size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(data_ + offset));
  }

  EventCount& changes() const { return *reinterpret_cast<EventCount*>(data_ + length_ - sizeof(EventCount)); }

 private:
  static size_t length_for(size_t size);

  size_t length_;
  std::byte* data_;
};

// Tells whether another process is alive. Each holds a lock on a file of its own, which the kernel drops at its death.
// Unlike a socket, a lock is not inherited by forked workers; unlike a process id, it crosses namespaces.
class LivenessLock {
 public:
  // Returns this process's file, which the others are given.
  static int own_file();

  // Each process has one, however many windows it shares.
  static std::shared_ptr<const LivenessLock> of(Descriptor file);

  bool beats() const;

 private:
  explicit LivenessLock(Descriptor file) : file_(std::move(file)) {}

  Descriptor file_;  // It is empty for this process.
};

}  // namespace keel::host
