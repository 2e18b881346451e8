#pragma once

#include "adapters.h"

struct KeelWindow {
  KeelDevice* device;
  std::byte* address;  // The library takes the local address for a remote one, and translates it.
  std::vector<int32_t> world_ranks;
  int32_t own;
};

namespace keel::driver {

// Throws unless a SHMEM function's code means success.
inline void succeed(int result, const char* function) {
  if (result != 0) {
    throw Failure(std::string(function) + " gave error " + std::to_string(result));
  }
}

// The functions that every SHMEM library has, each under a name of its own. The last argument is the vendor's stream.
struct ShmemFunctions {
  void* (*allocate)(size_t);
  void (*free)(void*);
  void* (*address_at)(const void*, int);
  void (*put)(void*, const void*, size_t, int, void*);
  void (*get)(void*, const void*, size_t, int, void*);
  void (*quiet)(void*);  // Without it, a put or a signal may still be under way when the stream goes on.
};

// The symmetric extension over a SHMEM library, whose allocations and frees are collective over the whole job.
//
// `Vendor` loads the library when it is constructed, and has: functions(), Id, new_id(), start(id, rank, size),
// Binding(device), checked(stream, call), handle(stream), clear(device, address, size), signal and wait.
template <class Vendor>
class Shmem {
 public:
  static const KeelSymmetric* table() {
    static constexpr KeelSymmetric kTable{
        .struct_size = sizeof(KeelSymmetric),
        .allocate = guarded<allocate>,
        .free = quietly<free>,
        .window_open = guarded<window_open>,
        .window_close = [](KeelWindow* window) { delete window; },
        .window_address = window_address,
        .window_alive = [](KeelWindow*, int32_t) { return 1; },  // The libraries do not tell.
        .put = guarded<put>,
        .get = guarded<get>,
        .signal = guarded<signal>,
        .wait = guarded<wait>,
    };
    return &kTable;
  }

 private:
  struct Allocation {
    uint64_t serial;
    size_t size;
  };

  struct State {
    std::mutex mutex;  // The libraries take one caller at a time.
    std::unique_ptr<Vendor> vendor;
    KeelDevice* device = nullptr;
    std::map<const void*, Allocation, std::greater<>> allocations;
    uint64_t serial = 0;
  };

  static State& state() {
    static auto* const instance = new State;
    return *instance;
  }

  static const ShmemFunctions& functions() { return state().vendor->functions(); }

  template <class T>
  static std::vector<T> gather(const KeelTeam& team, const T& mine) {
    std::vector<T> all(team.size);
    if (team.gather(team.context, &mine, sizeof(T), all.data()) != KEEL_OK) {
      throw Failure("the ranks did not meet");
    }
    return all;
  }

  static void start(KeelDevice* device, const KeelTeam* world) {
    if (world == nullptr) {
      throw Failure("symmetric memory needs the default process group: call init_process_group() first");
    }
    auto vendor = std::make_unique<Vendor>();
    const typename Vendor::Id id = gather(*world, world->rank == 0 ? vendor->new_id() : typename Vendor::Id{})[0];
    vendor->start(id, world->rank, world->size);
    state().vendor = std::move(vendor);
    state().device = device;
  }

  static void allocate(KeelDevice* device, const KeelTeam* world, size_t size, void** address) {
    const std::scoped_lock lock(state().mutex);
    const typename Vendor::Binding binding(device);
    if (!state().vendor) {
      start(device, world);
    } else if (device != state().device) {
      throw Failure("a process can have symmetric memory on only one device", KEEL_INVALID_ARGUMENT);
    }
    void* base = functions().allocate(size + kAlignment);
    if (base == nullptr) {
      throw Failure("the symmetric heap is full", KEEL_OUT_OF_MEMORY);
    }
    Vendor::clear(device, aligned(base), size);
    state().allocations[aligned(base)] = {.serial = ++state().serial, .size = size};
    blocks().add(device, base);
    *address = aligned(base);
  }

  static void free(KeelDevice* device, void* address, size_t /*size*/) {
    const std::scoped_lock lock(state().mutex);
    const typename Vendor::Binding binding(device);
    state().allocations.erase(address);
    functions().free(blocks().remove(address));
  }

  static void window_open(KeelDevice* device, const KeelTeam* team, void* address, size_t /*size*/,
                          KeelWindow** window) {
    std::unique_lock lock(state().mutex);
    const uint64_t serial = state().allocations.at(address).serial;
    lock.unlock();
    if (gather(*team, serial) != std::vector(team->size, serial)) {
      throw Failure("every rank must make the same symmetric allocations in the same order", KEEL_INVALID_ARGUMENT);
    }
    *window = new KeelWindow{.device = device,
                             .address = static_cast<std::byte*>(address),
                             .world_ranks = {team->world_ranks, team->world_ranks + team->size},
                             .own = team->rank};
  }

  template <class Call>
  static void queue(KeelStream* stream, const KeelWindow& window, const Call& call) {
    const typename Vendor::Binding binding(window.device);
    const std::scoped_lock lock(state().mutex);
    Vendor::checked(stream, call);
  }

  // A network card reaches only memory that it has been told of, and the library asserts that.
  static void check_reach(const KeelWindow& window, int32_t rank, const void* local) {
    const auto found = state().allocations.lower_bound(local);
    const bool is_symmetric =
        found != state().allocations.end() && local < static_cast<const std::byte*>(found->first) + found->second.size;
    if (!is_symmetric && functions().address_at(window.address, window.world_ranks[rank]) == nullptr) {
      throw Failure(
          "rank " + std::to_string(rank) + " is reached over a network, so the local tensor must be symmetric too",
          KEEL_INVALID_ARGUMENT);
    }
  }

  static void* window_address(KeelWindow* window, int32_t rank) {
    const std::scoped_lock lock(state().mutex);
    return functions().address_at(window->address, window->world_ranks[rank]);
  }

  static void put(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, const void* from, size_t size) {
    queue(stream, *window, [&] {
      check_reach(*window, rank, from);
      functions().put(window->address + offset, from, size, window->world_ranks[rank], Vendor::handle(stream));
      functions().quiet(Vendor::handle(stream));
    });
  }

  static void get(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, void* to, size_t size) {
    queue(stream, *window, [&] {
      check_reach(*window, rank, to);
      functions().get(to, window->address + offset, size, window->world_ranks[rank], Vendor::handle(stream));
    });
  }

  static void change_word(KeelStream* stream, const KeelWindow& window, int32_t rank, size_t offset, KeelSignal how,
                          int64_t value) {
    state().vendor->signal(stream, window.address + offset, how, value, window.world_ranks[rank]);
    functions().quiet(Vendor::handle(stream));
  }

  static void signal(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, KeelSignal how,
                     uint64_t value) {
    queue(stream, *window, [&] { change_word(stream, *window, rank, offset, how, static_cast<int64_t>(value)); });
  }

  // The device does the waiting, so patience is never asked.
  static void wait(KeelStream* stream, KeelWindow* window, size_t offset, KeelAwait how, uint64_t value,
                   const KeelPatience* /*patience*/) {
    queue(stream, *window, [&] {
      state().vendor->wait(stream, window->address + offset, how, static_cast<int64_t>(value));
      if (how == KEEL_AWAIT_TAKE) {
        change_word(stream, *window, window->own, offset, KEEL_SIGNAL_ADD, -static_cast<int64_t>(value));
      }
    });
  }
};

}  // namespace keel::driver
