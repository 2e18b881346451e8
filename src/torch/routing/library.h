#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <set>
#include <string>

// Sends ATen's operators to the DIOPI kernel library that KEEL_KERNELS names, by the table in routes.cpp.
//
// Ordering: a route is chosen once for each plan. The library is called at the launch if the driver has native streams
// for it to queue on, and otherwise on the stream's thread.
// Lifetime: the library is never unloaded. The handles that it is given are valid for one call.
// Failure: a call that has no route, or that the library declines, goes to the CPU's kernel. Any other status throws.
namespace keel::routing {

struct LibraryInfo {
  std::string path;
  std::string vendor;
  std::map<std::string, std::set<std::string>> functions;       // The key is an operator's name without its namespace.
  mutable std::map<std::string, std::atomic<bool>> has_served;  // The key is a function's name.
};

// Loads the library that KEEL_KERNELS names, if any, and routes operators to it. `folder` holds DIOPI's runtime, and
// `release_folder` the bundled library.
void load_library(const std::filesystem::path& folder, const std::filesystem::path& release_folder);

// Returns null if no library is loaded.
const LibraryInfo* library_info();

// Clears LibraryInfo::has_served. A library must be loaded.
void forget_served();

}  // namespace keel::routing
