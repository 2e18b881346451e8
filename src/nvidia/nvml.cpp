// The libnvidia-ml.so.1 of a run under --gpu. It describes the run's devices, and knows neither Python nor PyTorch.
//
// Ordering: any thread may call it, with or without nvmlInit. Like NVML, it ignores CUDA_VISIBLE_DEVICES.
// Lifetime: a handle is a device's index plus one, so it never expires.
// Failure: a function returns NVML's status. One that is not here is not found, as in an older driver.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <utility>

#include "runtime/settings.h"
#include "runtime/shared_capacity.h"
#include "runtime/visibility.h"

namespace {

using Handle = uintptr_t;

enum Status : int {  // NOLINT(performance-enum-size): it is NVML's int.
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
};

struct Model {
  int devices = 0;
  uint64_t memory = 0;
  int major = 0;
  int minor = 0;
  unsigned clock = 0;
  unsigned memory_clock = 0;
  int cuda = 0;
  std::string driver;
  std::string name;
};

// keel/_run/gpu.py writes the variable. Outside a run there are no devices.
const Model& model() {
  static const Model read = [] {
    Model made;
    const char* text = std::getenv("_KEEL_NVML");  // NOLINT(concurrency-mt-unsafe)
    std::istringstream fields(text != nullptr ? text : "");
    fields >> made.memory >> made.major >> made.minor >> made.clock >> made.memory_clock >> made.cuda >> made.driver;
    try {
      const auto settings = keel::Settings::read(std::getenv);
      made.devices = std::getline(fields >> std::ws, made.name) ? std::max(settings.devices, 1) : 0;
      made.memory = settings.memory != 0 ? settings.memory : made.memory;
    } catch (const std::exception&) {
      made.devices = 0;
    }
    return made;
  }();
  return read;
}

int index_of(Handle device) { return static_cast<int>(device - 1); }

bool exists(Handle device) { return device >= 1 && std::cmp_less_equal(device, model().devices); }

template <class Value>
Status give(Handle device, Value* out, const std::type_identity_t<Value>& value) {
  if (!exists(device) || out == nullptr) {
    return kInvalidArgument;
  }
  *out = value;
  return kSuccess;
}

Status give_text(Handle device, char* out, unsigned room, const std::string& text) {
  if (!exists(device) || out == nullptr) {
    return kInvalidArgument;
  }
  return std::cmp_less(std::snprintf(out, room, "%s", text.c_str()), room) ? kSuccess : kInsufficientSize;
}

std::string uuid_of(Handle device) { return "GPU-" + keel::uuid_of_device(index_of(device)); }

struct Memory {
  uint64_t total, free, used;
};

struct MemoryV2 {
  unsigned version;
  uint64_t total, reserved, free, used;
};

struct Utilization {
  unsigned gpu, memory;
};

struct PciInfo {
  std::array<char, 16> short_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

struct ProcessInfo {
  unsigned pid;
  uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};

std::vector<keel::SharedCapacity::Share> shares_of(Handle device) {
  return exists(device) ? keel::SharedCapacity::shares_in_the_run(index_of(device))
                        : std::vector<keel::SharedCapacity::Share>();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's.
#pragma GCC visibility push(default)
extern "C" {

Status nvmlInit_v2() { return model().devices > 0 ? kSuccess : kDriverNotLoaded; }
Status nvmlInit() { return nvmlInit_v2(); }
Status nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }
Status nvmlShutdown() { return kSuccess; }

const char* nvmlErrorString(Status status) {
  constexpr std::array kTexts{"Success",
                              "Uninitialized",
                              "Invalid Argument",
                              "Not Supported",
                              "Insufficient Permissions",
                              "Already Initialized",
                              "Not Found",
                              "Insufficient Size",
                              "Insufficient External Power",
                              "Driver Not Loaded"};
  return static_cast<size_t>(status) < kTexts.size() ? kTexts.at(status) : "Unknown Error";
}

Status nvmlSystemGetDriverVersion(char* out, unsigned room) { return give_text(1, out, room, model().driver); }
Status nvmlSystemGetNVMLVersion(char* out, unsigned room) {
  return give_text(1, out, room, std::to_string(model().cuda / 1000) + "." + model().driver);
}
Status nvmlSystemGetCudaDriverVersion(int* out) { return give(1, out, model().cuda); }
Status nvmlSystemGetCudaDriverVersion_v2(int* out) { return nvmlSystemGetCudaDriverVersion(out); }

Status nvmlDeviceGetCount_v2(unsigned* out) { return give(1, out, model().devices); }
Status nvmlDeviceGetCount(unsigned* out) { return nvmlDeviceGetCount_v2(out); }
Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle* out) {
  return give(Handle{index} + 1, out, Handle{index} + 1);
}
Status nvmlDeviceGetHandleByIndex(unsigned index, Handle* out) { return nvmlDeviceGetHandleByIndex_v2(index, out); }

Status nvmlDeviceGetHandleByUUID(const char* uuid, Handle* out) {
  for (Handle device = 1; uuid != nullptr && exists(device); ++device) {
    if (uuid_of(device) == uuid) {
      return give(device, out, device);
    }
  }
  return kNotFound;
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* id, Handle* out) {
  const char* bus = id != nullptr ? std::strchr(id, ':') : nullptr;
  const Handle device = bus != nullptr ? std::strtoul(bus + 1, nullptr, 16) : 0;
  return exists(device) ? give(device, out, device) : kNotFound;
}

Status nvmlDeviceGetIndex(Handle device, unsigned* out) { return give(device, out, index_of(device)); }
Status nvmlDeviceGetMinorNumber(Handle device, unsigned* out) { return nvmlDeviceGetIndex(device, out); }
Status nvmlDeviceGetName(Handle device, char* out, unsigned room) { return give_text(device, out, room, model().name); }
Status nvmlDeviceGetUUID(Handle device, char* out, unsigned room) {
  return give_text(device, out, room, exists(device) ? uuid_of(device) : "");
}

Status nvmlDeviceGetCudaComputeCapability(Handle device, int* major, int* minor) {
  return std::max(give(device, major, model().major), give(device, minor, model().minor));
}

Status nvmlDeviceGetPciInfo_v3(Handle device, PciInfo* out) {
  PciInfo info{};
  info.bus = static_cast<uint8_t>(device);
  std::snprintf(info.short_bus_id.data(), info.short_bus_id.size(), "0000:%02X:00.0", info.bus);
  std::snprintf(info.bus_id.data(), info.bus_id.size(), "00000000:%02X:00.0", info.bus);
  return give(device, out, info);
}

Status nvmlDeviceGetMemoryInfo(Handle device, Memory* out) {
  const uint64_t used = std::min(keel::total_of(shares_of(device)), model().memory);
  return give(device, out, {.total = model().memory, .free = model().memory - used, .used = used});
}

Status nvmlDeviceGetMemoryInfo_v2(Handle device, MemoryV2* out) {
  Memory plain{};
  nvmlDeviceGetMemoryInfo(device, &plain);
  const unsigned version = out != nullptr ? out->version : 0;
  return give(device, out,
              {.version = version, .total = plain.total, .reserved = 0, .free = plain.free, .used = plain.used});
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Handle device, unsigned* count, ProcessInfo* out) {
  const auto shares = shares_of(device);
  const unsigned room = count != nullptr && out != nullptr ? *count : 0;
  if (const Status status = give(device, count, shares.size()); status != kSuccess || room < shares.size()) {
    return status != kSuccess ? status : kInsufficientSize;
  }
  std::ranges::transform(shares, out, [](const auto& share) {
    return ProcessInfo{
        .pid = static_cast<unsigned>(share.pid), .bytes = share.bytes, .gpu_instance = ~0U, .compute_instance = ~0U};
  });
  return kSuccess;
}

Status nvmlDeviceGetComputeRunningProcesses_v2(Handle device, unsigned* count, ProcessInfo* out) {
  return nvmlDeviceGetComputeRunningProcesses_v3(device, count, out);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Handle device, unsigned* count, ProcessInfo* /*out*/) {
  return give(device, count, 0);
}

Status nvmlDeviceGetMaxClockInfo(Handle device, int kind, unsigned* out) {
  constexpr int kOfMemory = 2;
  return give(device, out, kind == kOfMemory ? model().memory_clock : model().clock);
}

Status nvmlDeviceGetClockInfo(Handle device, int kind, unsigned* out) {
  return nvmlDeviceGetMaxClockInfo(device, kind, out);
}

// All of Keel's devices reach each other.
Status nvmlDeviceGetP2PStatus(Handle device, Handle peer, int /*kind*/, int* out) {
  return exists(peer) ? give(device, out, 0) : kInvalidArgument;
}

// Keel has no sensors, and programs that log them seldom expect an error.
Status nvmlDeviceGetUtilizationRates(Handle device, Utilization* out) { return give(device, out, {}); }
Status nvmlDeviceGetTemperature(Handle device, int /*sensor*/, unsigned* out) { return give(device, out, 0); }
Status nvmlDeviceGetPowerUsage(Handle device, unsigned* out) { return give(device, out, 0); }

Status nvmlDeviceGetEnforcedPowerLimit(Handle /*device*/, unsigned* /*out*/) { return kNotSupported; }
Status nvmlDeviceGetPowerManagementLimit(Handle /*device*/, unsigned* /*out*/) { return kNotSupported; }
Status nvmlDeviceGetFanSpeed(Handle /*device*/, unsigned* /*out*/) { return kNotSupported; }
Status nvmlDeviceGetMigMode(Handle /*device*/, unsigned* /*current*/, unsigned* /*pending*/) { return kNotSupported; }
Status nvmlDeviceGetNvLinkState(Handle /*device*/, unsigned /*link*/, int* /*out*/) { return kNotSupported; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
