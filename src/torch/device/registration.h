#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace keel {

// Loads the driver and makes Keel PyTorch's PrivateUse1 device. If it throws, PyTorch is unchanged. Returns warnings
// about the settings.
std::vector<std::string> register_device(const std::filesystem::path& driver_folder);

void register_guard();
void register_hooks();

}  // namespace keel
