#pragma once

#include <filesystem>

#include "routing/routes.h"

// What the libraries in DeepLink-org/DIOPI need beyond DIOPI's headers. Vendors check theirs against its `impl/torch`,
// the reference, so Keel asks no more of any than that one takes.
namespace keel::routing {

// Returns whether the vendor means something else by the function, or ends the process over a call that Keel may make.
bool is_unfit(const Function& function, std::string_view vendor);

// Returns false for a call that the reference gets wrong or fails.
bool vendors_take(std::string_view function, const ops::Plan& plan);

// In evaluation the CPU's batch norm returns empty statistics, and CUDA's, which the reference calls, writes them.
bool lacks_statistics(const ops::Plan& plan);

// Throws if the loaded library was built to take DIOPI's handles for at::Tensor.
void refuse_unsafe_bridge(const std::filesystem::path& path);

}  // namespace keel::routing
