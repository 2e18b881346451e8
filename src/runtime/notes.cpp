#include "runtime/notes.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "runtime/error.h"

namespace keel {

void leave_note(std::string_view note) noexcept {
  const char* variable = std::getenv("_KEEL_NOTES");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream fields(variable != nullptr ? variable : "");
  std::string path;
  std::string name;
  std::error_code error;
  // The path is another process's descriptor, which by now may be any file.
  if (fields >> path >> name && std::filesystem::read_symlink(path, error).string().starts_with("/memfd:" + name)) {
    std::ofstream(path, std::ios::app) << concat(getpid(), " ", note, "\n");
  }
}

}  // namespace keel
