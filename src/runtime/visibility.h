#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace keel {

// The result lacks the "GPU-" that NVIDIA's tools put before it.
std::string uuid_of_device(int index);

// Returns the devices that a value of CUDA_VISIBLE_DEVICES leaves, in its order. Each entry is an index, or the start
// of one UUID. As in CUDA, the list ends at the first that names no device, and naming one twice leaves none.
std::vector<int> visible_devices(std::string_view list, int count);

// Does the same for ASCEND_RT_VISIBLE_DEVICES. It ends at the first character that is no digit or comma, and leaves
// none unless it ascends.
std::vector<int> visible_ascend_devices(std::string_view list, int count);

}  // namespace keel
