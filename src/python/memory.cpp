#include "python/bindings.h"

#include <pybind11/stl.h>

#include "allocators/device_allocator.h"
#include "allocators/pinned_allocator.h"
#include "allocators/stats.h"
#include "core/backend.h"
#include "runtime/process.h"

namespace keel::python {
namespace {

namespace py = pybind11;
using namespace py::literals;

memory::Allocator& allocator(int index) { return backend::allocator(backend::checked_index(index)); }

py::dict to_dict(const c10::CachingAllocator::Stat& stat) {
  return py::dict("current"_a = stat.current, "peak"_a = stat.peak, "allocated"_a = stat.allocated,
                  "freed"_a = stat.freed);
}

py::dict to_dict(const c10::CachingAllocator::StatArray& stats) {
  return py::dict("all"_a = to_dict(stats[0]), "small_pool"_a = to_dict(stats[1]), "large_pool"_a = to_dict(stats[2]));
}

// torch.accelerator's own conversion leaves out several of CUDA's keys.
py::dict memory_stats(int index) {
  const auto stats = device_allocator().getDeviceStats(static_cast<c10::DeviceIndex>(index));
  const memory::Stats own = allocator(index).stats();  // It has what DeviceStats lacks in some releases.
  const py::dict private_pools;
  for (const auto& [id, bytes] : own.private_pools) {
    private_pools[c10::str("0_", id).c_str()] =
        to_dict(c10::CachingAllocator::StatArray{to_stat(bytes[0]), to_stat(bytes[1]), to_stat(bytes[2])});
  }
  return py::dict("reserved_bytes_by_private_pools"_a = private_pools, "allocation"_a = to_dict(stats.allocation),
                  "allocated_bytes"_a = to_dict(stats.allocated_bytes), "active"_a = to_dict(stats.active),
                  "active_bytes"_a = to_dict(stats.active_bytes), "requested_bytes"_a = to_dict(stats.requested_bytes),
                  "segment"_a = to_dict(stats.segment), "reserved_bytes"_a = to_dict(stats.reserved_bytes),
                  "inactive_split"_a = to_dict(stats.inactive_split),
                  "inactive_split_bytes"_a = to_dict(stats.inactive_split_bytes),
                  "oversize_allocations"_a = to_dict(stats.oversize_allocations),
                  "oversize_segments"_a = to_dict(stats.oversize_segments),
                  "num_alloc_retries"_a = stats.num_alloc_retries, "num_ooms"_a = stats.num_ooms,
                  "num_oom_rejections"_a = own.num_oom_rejections,
                  "num_sync_all_streams"_a = stats.num_sync_all_streams, "num_device_alloc"_a = stats.num_device_alloc,
                  "num_device_free"_a = stats.num_device_free, "max_split_size"_a = stats.max_split_size);
}

py::dict to_dict(const at::DurationStat& time) {
  return py::dict("total"_a = time.total, "max"_a = time.max, "min"_a = time.min, "count"_a = time.count,
                  "avg"_a = time.count == 0 ? 0 : time.total / time.count);
}

py::dict host_memory_stats() {
  const at::HostStats stats = pinned_allocator().get_stats();
  return py::dict("allocations"_a = to_dict(stats.allocations), "allocated_bytes"_a = to_dict(stats.allocated_bytes),
                  "active_requests"_a = to_dict(stats.active_requests), "active_bytes"_a = to_dict(stats.active_bytes),
                  "num_host_alloc"_a = stats.num_host_alloc, "num_host_free"_a = stats.num_host_free,
                  "host_alloc_time"_a = to_dict(stats.host_alloc_time),
                  "host_free_time"_a = to_dict(stats.host_free_time));
}

void set_memory_fraction(int index, double fraction) {
  memory::Config config = allocator(index).config();
  config.memory_fraction = fraction;
  allocator(index).configure(config);
}

void drop_pool(int index, memory::PoolId id) {
  if (!process::forked()) {  // A finaliser calls this.
    allocator(index).drop_pool(id);
  }
}

// A handle is a storage's `_cdata`.
c10::StorageImpl& storage_at(uintptr_t handle) { return *std::bit_cast<c10::StorageImpl*>(handle); }

// The storage keeps its address, and its block is freed.
void disown(uintptr_t handle) {
  c10::StorageImpl& storage = storage_at(handle);
  storage.set_data_ptr_noswap(c10::DataPtr(storage.mutable_data(), storage.device()));
}

// Gives a storage that has only an address the block that was there.
void own_again(uintptr_t handle, size_t size, size_t requested) {
  c10::StorageImpl& storage = storage_at(handle);
  const memory::BlockInfo was{.address = reinterpret_cast<uintptr_t>(storage.data()),
                              .size = size,
                              .requested = requested,
                              .state = memory::Block::State::kLive,
                              .context = nullptr};
  storage.set_data_ptr_noswap(allocate_again(backend::current_stream(storage.device().index()), was));
}

py::dict describe_allocators() {
  return py::dict("policy"_a = name_of(backend::memory_config().policy),
                  "pinned_expandable"_a = pinned_memory_is_expandable());
}

}  // namespace

void bind_memory(py::module_& module) {
  module.def("describe_allocators", describe_allocators);
  module.def("configure_memory", backend::configure_memory);
  module.def("memory_stats", memory_stats);
  module.def("memory_fraction", [](int index) { return allocator(index).config().memory_fraction; });
  module.def("set_memory_fraction", set_memory_fraction);
  module.def("empty_virtual_cache", [](int index) { allocator(index).empty_virtual_cache(); });
  module.def("check_memory_invariants", [](int index) { allocator(index).check_invariants(); });

  module.def("use_pool", [](int index, memory::PoolId id, bool use_on_oom, bool no_split) {
    allocator(index).use_pool(id, {.use_on_oom = use_on_oom, .no_split = no_split});
  });
  module.def("disown", disown);
  module.def("own_again", own_again);
  module.def("new_pool_id", backend::new_pool_id);
  module.def("drop_pool", drop_pool);
  module.def("pool_uses", [](int index, memory::PoolId id) { return allocator(index).pool_uses(id); });
  module.def("set_current_pool", backend::set_current_pool);

  module.def("host_memory_stats", host_memory_stats);
  module.def("reset_peak_host_memory_stats", [] { pinned_allocator().reset_peak_stats(); });
  module.def("reset_accumulated_host_memory_stats", [] { pinned_allocator().reset_accumulated_stats(); });
  module.def("host_empty_cache", [] { pinned_allocator().empty_cache(); });
}

}  // namespace keel::python
