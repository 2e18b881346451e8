#include "sanitizer/unwritten.h"

#include <algorithm>

#include "sanitizer/limits.h"

namespace keel::sanitizer {
namespace {

constexpr size_t kMostRunsAtOnce = size_t{1} << 18;
constexpr size_t kMostRuns = size_t{1} << 21;

constexpr const char* kTooManyRuns =
    "reads of unwritten memory: it was in over 2 million pieces, or one operator touched over 262,144";

}  // namespace

void Unwritten::add(const Footprint& bytes, const Allocation& origin) {
  if (bytes.run_count() > kMostRunsAtOnce || runs_.size() > kMostRuns) {
    note_limit(kTooManyRuns);
  } else if (!bytes.empty()) {
    const auto is_alike = [&](const Run& run) {
      return run.origin.place == origin.place && run.origin.size == origin.size && run.origin.owner == origin.owner;
    };
    bytes.for_each_run([&](uintptr_t begin, size_t size) {
      runs_.insert_joined({.begin = begin, .end = begin + size, .origin = origin}, is_alike);
    });
  }
}

void Unwritten::remove(const Footprint& bytes) {
  if (none() || bytes.empty()) {
    return;
  }
  if (runs_.between(bytes.begin(), bytes.end()).empty()) {
    return;
  }
  if (!bytes.dense() && (bytes.run_count() > kMostRunsAtOnce || runs_.size() > kMostRuns)) {
    note_limit(kTooManyRuns);
    runs_.erase(bytes.begin(), bytes.end());
  } else {
    bytes.for_each_run([this](uintptr_t begin, size_t size) { runs_.erase(begin, begin + size); });
  }
}

std::optional<Allocation> Unwritten::find(const Footprint& bytes) const {
  for (const Run& run : runs_.between(bytes.begin(), bytes.end())) {
    if (bytes.intersects(Footprint(run.begin, run.end - run.begin))) {
      return run.origin;
    }
  }
  return std::nullopt;
}

bool Unwritten::covers(const Footprint& bytes) const { return runs_.around(bytes.begin(), bytes.end()) != nullptr; }

std::vector<Unwritten::Run> Unwritten::between(uintptr_t begin, uintptr_t end) const {
  std::vector<Run> found;
  for (const Run& run : runs_.between(begin, end)) {
    found.push_back({.begin = std::max(run.begin, begin), .end = std::min(run.end, end), .origin = run.origin});
  }
  return found;
}

void Unwritten::copy(uintptr_t to, uintptr_t from, size_t bytes) {
  const std::vector<Run> runs = between(from, from + bytes);
  remove(Footprint(to, bytes));
  for (const Run& run : runs) {
    add(Footprint(run.begin - from + to, run.end - run.begin), run.origin);
  }
}

}  // namespace keel::sanitizer
