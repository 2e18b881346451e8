#include "runtime/source_location.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/error.h"
#include "runtime/text.h"

namespace keel {
namespace {

std::atomic<const SourceLocation* (*)()> g_locator{nullptr};
constinit thread_local SourceLocation::Cached* t_cached = nullptr;

struct NamedSource {
  std::string label;
  std::vector<std::string> lines;
};

struct Registry {
  std::mutex mutex;
  std::set<SourceLocation> places;
  std::map<std::string, std::shared_ptr<const NamedSource>> sources;

  // Many reports may quote one file, so its lines are kept with the time of its last change.
  std::map<std::string, std::pair<std::filesystem::file_time_type, std::vector<std::string>>> files;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::shared_ptr<const NamedSource> named_source(const std::string& file) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().sources.find(file);
  return found != registry().sources.end() ? found->second : nullptr;
}

std::string line_in(const std::vector<std::string>& lines, int number) {
  return number >= 1 && number <= std::ssize(lines) ? std::string(trim(lines[number - 1])) : "";
}

// A terminal obeys control characters. GitHub's runner obeys "::" at the start of a row, and "##[" anywhere.
std::string as_plain_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return std::iscntrl(letter) != 0 && letter != '\t'; }, '?');
  for (size_t at = 0; (at = text.find("##[", at)) != std::string::npos;) {
    text.insert(at + 2, " ");
  }
  return trim(text).starts_with("::") ? "./" + text : text;
}

std::string row_of(const SourceLocation& place) {
  const std::string source = place.source();
  return as_plain_text(concat(place.short_file(), ":", place.line, source.empty() ? "" : "  ", source));
}

}  // namespace

const SourceLocation* SourceLocation::of(SourceLocation place) {
  const std::scoped_lock lock(registry().mutex);
  return &*registry().places.insert(std::move(place)).first;
}

const SourceLocation* SourceLocation::here() {
  const auto locator = g_locator.load();
  Cached* cached = t_cached;
  if (locator == nullptr || cached == nullptr) {
    return locator != nullptr ? locator() : nullptr;
  }
  return cached->place_ ? *cached->place_ : cached->place_.emplace(locator());
}

SourceLocation::Cached::Cached() : outer_(std::exchange(t_cached, this)) {}

SourceLocation::Cached::~Cached() { t_cached = outer_; }

void SourceLocation::set_locator(const SourceLocation* (*locator)()) { g_locator = locator; }

void SourceLocation::name_source(const std::string& file, std::string label, std::vector<std::string> lines) {
  const std::scoped_lock lock(registry().mutex);
  registry().sources[file] =
      std::make_shared<NamedSource>(NamedSource{.label = std::move(label), .lines = std::move(lines)});
}

std::string SourceLocation::describe(const SourceLocation* place, std::string_view indent) {
  if (place == nullptr || place->file.empty()) {
    return "(no Python line)";
  }
  return row_of(*place) + (place->caller != nullptr ? concat("\n", indent, "from ", row_of(*place->caller)) : "");
}

size_t SourceLocation::start_in_packages(std::string_view file) {
  for (const std::string_view packages : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = file.rfind(packages); at != std::string_view::npos) {
      return at + packages.size();
    }
  }
  return 0;
}

std::string SourceLocation::short_file() const {
  if (const auto named = named_source(file)) {
    return named->label;
  }
  if (const size_t start = start_in_packages(file); start != 0) {
    return file.substr(start);
  }
  // load_inline() writes its sources to a cache, whose path differs between machines.
  if (const size_t cache = file.rfind("/keel-extensions-"); cache != std::string::npos) {
    return file.substr(file.find('/', cache + 1) + 1);
  }
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error).string() + "/";
  return file.substr(!error && file.starts_with(folder) ? folder.size() : 0);
}

std::string SourceLocation::source() const {
  if (const auto named = named_source(file)) {
    return line_in(named->lines, line);
  }
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) {
    return "";
  }
  const auto changed_at = std::filesystem::last_write_time(file, error);
  const std::scoped_lock lock(registry().mutex);
  auto& [read_at, lines] = registry().files[file];
  if (std::exchange(read_at, changed_at) != changed_at) {
    lines.clear();
    std::ifstream stream(file);
    for (std::string text; std::getline(stream, text);) {
      lines.push_back(std::move(text));
    }
  }
  return line_in(lines, line);
}

}  // namespace keel
