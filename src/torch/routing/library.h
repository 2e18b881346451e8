#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace keel::routing {

struct LibraryInfo {
  std::string path;
  std::string vendor;
  std::map<std::string, std::set<std::string>> functions;  // By operator, without its namespace.
  std::map<std::string, std::atomic<bool>> has_served;     // By function.
};

// Loads the library that KEEL_KERNELS names, if any, and routes operators to it. `folder` holds DIOPI's runtime, and
// `release_folder` the bundled library.
void load_library(const std::filesystem::path& folder, const std::filesystem::path& release_folder);

// Null if there is none.
const LibraryInfo* library_info();

}  // namespace keel::routing
