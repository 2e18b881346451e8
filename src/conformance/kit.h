#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/bytes.h"
#include "runtime/driver.h"
#include "runtime/error.h"

// keel-check-driver tests a driver against the promises of keel/driver.h. This header has what checks are written with.
//
// Ordering: the checks run one after another, each in a new process that loads the driver afresh.
// Lifetime: a check's process ends with it, so no check cleans up unless that is its subject.
// Failure: a check throws if its promise is broken, or throws Skip. A crash or a hang counts against that promise
// alone.
namespace keel::conformance {

class Kit;

struct Promise {
  Promise(const char* text, void (*check)(const Kit&), int ranks = 1) : text(text), check(check), ranks(ranks) {}

  const char* text;
  void (*check)(const Kit& kit);
  int ranks;  // With two, each runs the check in a process of its own.
};

std::vector<Promise> device_promises();
std::vector<Promise> stream_promises();
std::vector<Promise> extension_promises();
std::vector<Promise> symmetric_promises();

// A check throws this if it does not apply to the driver.
struct Skip : Error {
  using Error::Error;
};

template <class... Parts>
void expect(bool holds, const Parts&... otherwise) {
  if (!holds) {
    throw Error(otherwise...);
  }
}

using Bytes = std::vector<uint8_t>;

// Returns bytes that differ for each seed, and have no period that a wrong offset could hide in.
Bytes pattern(size_t size, unsigned seed);

// A driver with its rank's device open. Every call that fails throws.
class Kit {
 public:
  explicit Kit(const KeelDriver& table, int32_t rank = 0, int peer = -1);

  KeelDevice* open(int32_t index) const;
  KeelDevice* second_device() const;  // Skips the check if there is none.
  KeelDeviceInfo describe() const;
  uint64_t free_memory() const;

  uint8_t* allocate(size_t size, KeelDevice* on = nullptr) const;
  uint8_t* pinned(const Bytes& bytes) const;
  void write(void* to, const Bytes& bytes) const;
  Bytes read(const void* from, size_t size) const;

  KeelStream* stream(KeelDevice* on = nullptr) const;
  KeelEvent* event(bool timing = false) const;
  KeelEvent* record(KeelStream* stream, KeelEvent* event = nullptr) const;

  // Calls again for as long as the queue is full.
  void queue(const char* function, const std::function<KeelStatus()>& call) const;
  void run(KeelStream* stream, std::function<void()> task) const;
  void copy(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind) const;
  void wait(KeelStream* stream, KeelEvent* event) const;
  void finish(KeelStream* stream) const;

  // Stops a stream until the result is set to true.
  std::shared_ptr<std::atomic<bool>> block(KeelStream* stream) const;

  // Returns true if the stream is still unfinished after a while.
  bool stays_busy(KeelStream* stream) const;

  // Returns the team of the check's ranks. Its gather is collective, and so is meet().
  KeelTeam team() const;
  void meet() const;

  const Driver driver;
  const int32_t rank;
  const int peer;  // This socket leads to the other rank, or is -1.
  const KeelOptions options{.struct_size = sizeof(KeelOptions), .device_count = 2, .device_memory = 256 * kMiB};
  int32_t device_count = 0;
  KeelDevice* device = nullptr;
};

}  // namespace keel::conformance
