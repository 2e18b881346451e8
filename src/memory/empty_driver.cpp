#include "memory/empty_driver.h"

#include <utility>

#include "runtime/bytes.h"

namespace keel::memory {
namespace {

struct State {
  uint64_t capacity;
  uint64_t used = 0;
  uintptr_t next_address = uintptr_t{1} << 56;
  // NOLINTNEXTLINE(readability-redundant-member-init): it lets initialisers leave this out.
  std::deque<uintptr_t> given_addresses{};
};

State& state_of(KeelDevice* device) { return *reinterpret_cast<State*>(device); }

KeelStatus take(KeelDevice* device, size_t size) {
  State& state = state_of(device);
  if (size > state.capacity - state.used) {
    return KEEL_OUT_OF_MEMORY;
  }
  state.used += size;
  return KEEL_OK;
}

KeelStatus reserve(KeelDevice* device, size_t size, void** address) {
  State& state = state_of(device);
  uintptr_t number = std::exchange(state.next_address, state.next_address + round_up(size, 2 * kMiB));
  if (!state.given_addresses.empty()) {
    number = state.given_addresses.front();
    state.given_addresses.pop_front();
  }
  *address = reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
  return KEEL_OK;
}

KeelStatus allocate(KeelDevice* device, size_t size, void** address) {
  return take(device, size) == KEEL_OK ? reserve(device, size, address) : KEEL_OUT_OF_MEMORY;
}

void give_back(KeelDevice* device, auto /*what*/, size_t size) { state_of(device).used -= size; }

KeelStatus open(const KeelOptions* options, int32_t /*index*/, KeelDevice** device) {
  *device = reinterpret_cast<KeelDevice*>(new State{.capacity = options->device_memory});
  return KEEL_OK;
}

KeelStatus describe(KeelDevice* device, KeelDeviceInfo* info) {
  info->total_memory = state_of(device).capacity;
  info->page_granularity = 2 * kMiB;
  return KEEL_OK;
}

KeelStatus free_memory(KeelDevice* device, uint64_t* bytes) {
  *bytes = state_of(device).capacity - state_of(device).used;
  return KEEL_OK;
}

KeelStatus done(auto... /*arguments*/) { return KEEL_OK; }
KeelStatus refuse(auto... /*arguments*/) { return KEEL_FAILED; }
void ignore(auto... /*arguments*/) {}

constexpr KeelVirtualMemory kPages{
    .struct_size = sizeof(KeelVirtualMemory),
    .range_reserve = reserve,
    .range_free = ignore,
    .page_create = [](KeelDevice* device, size_t size, KeelPage**) { return take(device, size); },
    .page_destroy = give_back,
    .page_map = done,
    .page_unmap = ignore,
};

constexpr KeelDriver kTable{
    .struct_size = sizeof(KeelDriver),
    .major = KEEL_DRIVER_MAJOR,
    .minor = KEEL_DRIVER_MINOR,
    .name = "empty",
    .capabilities = 0,
    .last_error = [] { return "it holds no memory and runs no work"; },
    .device_count = refuse,
    .device_open = open,
    .device_close = [](KeelDevice* device) { delete &state_of(device); },
    .device_describe = describe,
    .device_free_memory = free_memory,
    .memory_allocate = allocate,
    .memory_free = give_back,
    .pinned_allocate = refuse,
    .pinned_free = ignore,
    .stream_create = done,
    .stream_destroy = ignore,
    .stream_query = done,
    .stream_synchronize = done,
    .stream_wait_event = done,
    .stream_call = refuse,
    .event_create = done,
    .event_destroy = ignore,
    .event_record = done,
    .event_query = done,
    .event_synchronize = done,
    .event_elapsed = refuse,
    .copy = refuse,
    .copy_async = refuse,
    .virtual_memory = &kPages,
    .pinned_virtual_memory = nullptr,
    .symmetric = nullptr,
    .stream_native = nullptr,
    .upload_rows = nullptr,
};

const Driver& driver() {
  static const Driver instance(kTable);
  return instance;
}

}  // namespace

EmptyDevice::EmptyDevice(uint64_t capacity)
    : device_(driver(), {.struct_size = sizeof(KeelOptions), .device_count = 1, .device_memory = capacity}, 0) {}

std::deque<uintptr_t>& EmptyDevice::next_addresses() { return state_of(device_.handle()).given_addresses; }

}  // namespace keel::memory
