#include "python/fault_trace.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <regex>

#include "python/locations.h"
#include "runtime/error.h"

namespace keel::python {
namespace {

namespace py = pybind11;

int g_file = -1;
int g_signal = 0;
void (*g_write_stack)(int) = nullptr;

// faulthandler writes a character beyond ASCII as its code: \xe9, \u4e2d or \U0001f600.
std::string unescaped(std::string path) {
  static const std::regex escape(R"(\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}))");
  for (std::smatch found; std::regex_search(path, found, escape);) {
    const std::u32string character(1, std::stoul(found.str().substr(2), nullptr, 16));
    // A name that is not UTF-8 has each odd byte as a lone surrogate.
    const bool is_byte = (character[0] >> 8U) == 0xDC;
    path.replace(found.position(), found.length(),
                 is_byte ? std::string(1, static_cast<char>(character[0])) : std::filesystem::path(character).string());
  }
  return path;
}

}  // namespace

// The signal is never sent. Registering it only makes the handler, and the signal gets its own action back.
void prepare_fault_traces() {
  g_file = memfd_create("keel-fault", MFD_CLOEXEC);
  g_signal = SIGRTMAX - 1;
  struct sigaction before{};
  struct sigaction registered{};
  sigaction(g_signal, nullptr, &before);
  py::module_::import("faulthandler").attr("register")(g_signal, g_file, /*all_threads*/ false);
  sigaction(g_signal, &before, &registered);
  g_write_stack = registered.sa_handler;
}

void trace_fault() {
  if (ftruncate(g_file, 0) == 0 && lseek(g_file, 0, SEEK_SET) == 0) {
    g_write_stack(g_signal);
  }
}

const SourceLocation* read_fault_trace() {
  static const std::regex frame(R"re(  File "(.*)", line (\d+) in (.*))re");
  const SourceLocation* innermost = nullptr;
  std::ifstream trace(concat("/proc/self/fd/", g_file));
  std::smatch parts;
  LocationFinder finder;
  for (std::string line; !finder.is_done() && std::getline(trace, line);) {
    if (std::regex_match(line, parts, frame)) {
      const SourceLocation* place = SourceLocation::of(
          {.file = unescaped(parts[1]), .line = std::stoi(parts[2]), .function = unescaped(parts[3]), .node = {}});
      if (const Author author = author_of(place->file); finder.wants(author)) {
        finder.add(author, place);
      }
      innermost = innermost != nullptr ? innermost : place;
    }
  }
  return finder.place() != nullptr ? finder.place() : innermost;
}

}  // namespace keel::python
