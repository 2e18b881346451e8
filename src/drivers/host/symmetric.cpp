// The symmetric extension: the ranks of one machine map each other's memory.

#include <sched.h>

#include <cstring>
#include <map>

#include "shared.h"
#include "table.h"

struct KeelWindow {
  struct Rank {
    std::shared_ptr<const keel::host::SharedMemory> memory;
    std::shared_ptr<const keel::host::LivenessLock> pulse;  // It is null for this rank.
  };

  std::vector<Rank> ranks;
  int32_t own;
};

namespace keel::host {
namespace {

using namespace std::chrono_literals;

constexpr auto kYieldTime = 200us;

// A peer that writes a word through its mapping notifies nobody.
constexpr auto kLongestSleep = 5ms;

struct Allocation {
  Descriptor file;
  std::shared_ptr<const SharedMemory> memory;
};

struct Allocations {
  std::mutex mutex;
  std::map<void*, Allocation> by_address;
};

Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

KeelStatus allocate(KeelDevice* device, const KeelTeam* /*world*/, size_t size, void** address) {
  if (!device->capacity.take(size)) {
    return fail(KEEL_OUT_OF_MEMORY, "that would exceed the capacity");
  }
  try {
    Descriptor file = SharedMemory::create(size);
    const auto memory = std::make_shared<const SharedMemory>(file, size);
    const std::scoped_lock lock(allocations().mutex);
    allocations().by_address[memory->data()] = {.file = std::move(file), .memory = memory};
    *address = memory->data();
  } catch (...) {
    device->capacity.give_back(size);
    throw;
  }
  return KEEL_OK;
}

void free(KeelDevice* device, void* address, size_t size) {
  const std::scoped_lock lock(allocations().mutex);
  allocations().by_address.erase(address);
  device->capacity.give_back(size);
}

const Allocation& allocation_at(void* address) {
  const std::scoped_lock lock(allocations().mutex);
  return allocations().by_address.at(address);
}

KeelStatus window_open(KeelDevice* /*device*/, const KeelTeam* team, void* address, size_t size, KeelWindow** window) {
  const Allocation& mine = allocation_at(address);
  auto files = trade_descriptors(*team, {mine.file.number(), LivenessLock::own_file()});
  std::vector<KeelWindow::Rank> ranks(team->size, {.memory = mine.memory, .pulse = nullptr});
  for (int32_t rank = 0; rank < team->size; ++rank) {
    if (auto& [memory, pulse] = files[rank]; rank != team->rank) {
      ranks[rank] = {.memory = std::make_shared<SharedMemory>(memory, size),
                     .pulse = LivenessLock::of(std::move(pulse))};
    }
  }
  *window = new KeelWindow{.ranks = std::move(ranks), .own = team->rank};
  return KEEL_OK;
}

int32_t window_alive(KeelWindow* window, int32_t rank) {
  return rank == window->own || window->ranks[rank].pulse->beats() ? 1 : 0;
}

// A rank may name itself, and then the two ranges are the same.
KeelStatus put(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, const void* from, size_t size) {
  return ready_if(
      stream->push([=, to = window->ranks[rank].memory->data() + offset] { std::memmove(to, from, size); }));
}

KeelStatus get(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, void* to, size_t size) {
  return ready_if(
      stream->push([=, from = window->ranks[rank].memory->data() + offset] { std::memmove(to, from, size); }));
}

KeelStatus signal(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, KeelSignal how, uint64_t value) {
  return ready_if(stream->push([=, memory = window->ranks[rank].memory.get()] {
    how == KEEL_SIGNAL_ADD ? memory->word(offset) += value : memory->word(offset) = value;
    memory->changes().notify();
  }));
}

void await(const SharedMemory& memory, size_t offset, KeelAwait how, uint64_t value, const KeelPatience& patience) {
  const auto start = Clock::now();
  for (;;) {
    uint64_t seen = memory.word(offset);
    if (how == KEEL_AWAIT_EQUAL ? seen == value
                                : seen >= value && memory.word(offset).compare_exchange_strong(seen, seen - value)) {
      return;
    }
    const auto waited = Clock::now() - start;
    if (waited < kYieldTime) {
      sched_yield();  // There may be more ranks than cores.
    } else if (patience.keep_waiting(patience.payload, waited / 1ms) != 0) {
      memory.changes().wait([&] { return memory.word(offset) != seen; }, kLongestSleep);
    } else {
      return;
    }
  }
}

KeelStatus wait(KeelStream* stream, KeelWindow* window, size_t offset, KeelAwait how, uint64_t value,
                const KeelPatience* patience) {
  const auto* bytes = static_cast<const std::byte*>(patience->payload);
  return ready_if(stream->push_owned([=, memory = window->ranks[window->own].memory, ask = patience->keep_waiting,
                                      payload = std::vector(bytes, bytes + patience->size)] {
    await(*memory, offset, how, value, {.keep_waiting = ask, .payload = payload.data(), .size = payload.size()});
  }));
}

}  // namespace

constexpr KeelSymmetric kSymmetric{
    .struct_size = sizeof(KeelSymmetric),
    .allocate = guarded<allocate>,
    .free = free,
    .window_open = guarded<window_open>,
    .window_close = [](KeelWindow* window) { delete window; },
    .window_address = [](KeelWindow* window, int32_t rank) -> void* { return window->ranks[rank].memory->data(); },
    .window_alive = window_alive,
    .put = guarded<put>,
    .get = guarded<get>,
    .signal = guarded<signal>,
    .wait = guarded<wait>,
};

}  // namespace keel::host
