// keel._cli._native: the block engine and the settings, for the command line. It does not load PyTorch.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cli/model.h"
#include "memory/replay.h"
#include "runtime/shared_capacity.h"
#include "runtime/visibility.h"

namespace keel::python {
namespace {

namespace py = pybind11;
using namespace memory;

using BlockTuple = std::tuple<uintptr_t, size_t, size_t>;  // It has address, size, requested.
using SegmentTuple = std::tuple<uintptr_t, size_t, bool, bool, std::vector<BlockTuple>>;  // It adds small and paged.

Config parse(const std::string& text) {
  std::vector<std::string> warnings;
  return Config().updated(text, warnings);
}

// Reads from an array("q") with four numbers to a step.
replay::Steps steps_in(const py::buffer_info& buffer) {
  return {static_cast<const replay::Step*>(buffer.ptr), buffer.size * buffer.itemsize / sizeof(replay::Step)};
}

std::pair<std::string_view, std::vector<std::string>> check(const std::string& text) {
  std::vector<std::string> warnings;
  return {name_of(Config().updated(text, warnings).policy), warnings};
}

std::pair<size_t, size_t> run(const py::buffer& steps, const std::string& config) {
  const py::buffer_info buffer = steps.request();
  const py::gil_scoped_release released;
  const replay::Outcome outcome = replay::run(steps_in(buffer), parse(config));
  return {outcome.peak_reserved, outcome.min_capacity};
}

bool fits(const py::buffer& steps, const std::string& config, size_t capacity) {
  const py::buffer_info buffer = steps.request();
  const py::gil_scoped_release released;
  return replay::fits(steps_in(buffer), parse(config), capacity);
}

std::vector<uintptr_t> predict(const py::buffer& steps, const std::string& config,
                               const std::vector<SegmentTuple>& segments, const std::vector<uintptr_t>& addresses) {
  std::vector<SegmentInfo> start;
  for (const auto& [address, size, small, paged, blocks] : segments) {
    start.push_back({.address = address, .size = size, .small = small, .paged = paged, .context = {}, .blocks = {}});
    for (const auto& [block_address, block_size, requested] : blocks) {
      start.back().blocks.push_back({.address = block_address,
                                     .size = block_size,
                                     .requested = requested,
                                     .state = Block::State::kLive,
                                     .context = nullptr});
    }
  }
  return replay::predict(steps_in(steps.request()), parse(config), start, addresses);
}

void check_environment() {
  std::vector<std::string> warnings;
  Settings::read(std::getenv);
  Config::read(std::getenv, warnings);
}

// Returns the devices and the memory that one variable asks for.
std::pair<int, uint64_t> read_variable(const std::string& variable, const std::string& value) {
  const Settings settings =
      Settings::read([&](const char* name) { return name == variable ? value.c_str() : nullptr; });
  return {settings.devices, settings.memory};
}

// Returns each process that holds some of a device's memory, with its bytes.
std::vector<std::pair<int64_t, uint64_t>> device_shares(int device) {
  std::vector<std::pair<int64_t, uint64_t>> pairs;
  for (const auto& [pid, bytes] : SharedCapacity::shares_in_the_run(device)) {
    pairs.emplace_back(pid, bytes);
  }
  return pairs;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.def("check", check);
  module.def("check_environment", check_environment);
  module.def("device_count", [] { return std::max(Settings::read(std::getenv).devices, 1); });
  module.def("uuid_of_device", uuid_of_device);
  module.def("device_shares", device_shares);
  module.def("read_variable", read_variable);
  module.def("run", run);
  module.def("fits", fits);
  module.def("predict", predict);
  bind_model(module);
}

}  // namespace keel::python
