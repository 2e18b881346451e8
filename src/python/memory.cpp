#include "python/memory.h"

#include "device/backend.h"
#include "device/device_allocator.h"

namespace keel::python {
namespace {

namespace py = pybind11;
using namespace py::literals;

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
  return py::dict(
      "allocation"_a = to_dict(stats.allocation), "allocated_bytes"_a = to_dict(stats.allocated_bytes),
      "active"_a = to_dict(stats.active), "active_bytes"_a = to_dict(stats.active_bytes),
      "requested_bytes"_a = to_dict(stats.requested_bytes), "segment"_a = to_dict(stats.segment),
      "reserved_bytes"_a = to_dict(stats.reserved_bytes), "inactive_split"_a = to_dict(stats.inactive_split),
      "inactive_split_bytes"_a = to_dict(stats.inactive_split_bytes),
      "oversize_allocations"_a = to_dict(stats.oversize_allocations),
      "oversize_segments"_a = to_dict(stats.oversize_segments), "num_alloc_retries"_a = stats.num_alloc_retries,
      "num_ooms"_a = stats.num_ooms, "num_oom_rejections"_a = stats.num_oom_rejections,
      "num_sync_all_streams"_a = stats.num_sync_all_streams, "num_device_alloc"_a = stats.num_device_alloc,
      "num_device_free"_a = stats.num_device_free, "max_split_size"_a = stats.max_split_size);
}

}  // namespace

void bind_memory(py::module_& module) {
  module.def("memory_stats", memory_stats);
  module.def("check_memory_invariants",
             [](int index) { backend::allocator(backend::checked_index(index)).check_invariants(); });
}

}  // namespace keel::python
