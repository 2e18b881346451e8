#include "runtime/place.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/error.h"
#include "runtime/text.h"

namespace keel {
namespace {

std::atomic<const Place* (*)()> g_locator{nullptr};
constinit thread_local Place::Still* t_still = nullptr;

struct NamedSource {
  std::string label;
  std::vector<std::string> lines;
};

struct Registry {
  std::mutex mutex;
  std::set<Place> places;
  std::map<std::string, NamedSource> sources;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::optional<NamedSource> named_source(const std::string& file) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().sources.find(file);
  return found != registry().sources.end() ? std::optional(found->second) : std::nullopt;
}

// A terminal obeys control characters. GitHub's runner obeys "::" at the start of a row, and "##[" anywhere.
std::string as_plain_text(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return std::iscntrl(letter) != 0 && letter != '\t'; }, '?');
  for (size_t at = 0; (at = text.find("##[", at)) != std::string::npos;) {
    text.insert(at + 2, " ");
  }
  return trim(text).starts_with("::") ? "./" + text : text;
}

std::string row_of(const Place& place) {
  const std::string source = place.source();
  return as_plain_text(concat(place.short_file(), ":", place.line, source.empty() ? "" : "  ", source));
}

}  // namespace

const Place* Place::of(Place place) {
  const std::scoped_lock lock(registry().mutex);
  return &*registry().places.insert(std::move(place)).first;
}

const Place* Place::here() {
  const auto locator = g_locator.load();
  Still* still = t_still;
  if (locator == nullptr || still == nullptr) {
    return locator != nullptr ? locator() : nullptr;
  }
  return still->place_ ? *still->place_ : still->place_.emplace(locator());
}

Place::Still::Still() : outer_(std::exchange(t_still, this)) {}

Place::Still::~Still() { t_still = outer_; }

void Place::set_locator(const Place* (*locator)()) { g_locator = locator; }

void Place::name_source(const std::string& file, std::string label, std::vector<std::string> lines) {
  const std::scoped_lock lock(registry().mutex);
  registry().sources[file] = {.label = std::move(label), .lines = std::move(lines)};
}

std::string Place::describe(const Place* place, std::string_view indent) {
  if (place == nullptr || place->file.empty()) {
    return "(no Python line)";
  }
  return row_of(*place) + (place->caller != nullptr ? concat("\n", indent, "from ", row_of(*place->caller)) : "");
}

size_t Place::start_in_packages(std::string_view file) {
  for (const std::string_view packages : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = file.rfind(packages); at != std::string_view::npos) {
      return at + packages.size();
    }
  }
  return 0;
}

std::string Place::short_file() const {
  if (const auto named = named_source(file)) {
    return named->label;
  }
  if (const size_t start = start_in_packages(file); start != 0) {
    return file.substr(start);
  }
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error).string() + "/";
  return file.substr(!error && file.starts_with(folder) ? folder.size() : 0);
}

std::string Place::source() const {
  if (const auto named = named_source(file)) {
    return line >= 1 && line <= std::ssize(named->lines) ? std::string(trim(named->lines[line - 1])) : "";
  }
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) {
    return "";
  }
  std::ifstream lines(file);
  std::string text;
  for (int number = 0; number < line && std::getline(lines, text); ++number) {
  }
  return lines ? std::string(trim(text)) : "";
}

}  // namespace keel
