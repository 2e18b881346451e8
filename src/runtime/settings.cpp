#include "runtime/settings.h"

#include "runtime/bytes.h"
#include "runtime/error.h"
#include "runtime/text.h"

namespace keel {
namespace {

constexpr uint64_t kSmallestDevice = 2 * kMiB;
constexpr uint64_t kLargestDevice = 4096 * kGiB;

class Reader {
 public:
  explicit Reader(const Environment& environment) : environment_(environment) {}

  std::string_view text(const char* name) const {
    const char* value = environment_(name);
    std::string_view text = trim(value != nullptr ? value : "");
    if (text.ends_with(',')) {
      text.remove_suffix(1);
    }
    return trim(text);
  }

  template <class Parser>
  auto value(const char* name, Parser parse, std::string_view accepted) const -> decltype(parse("")) {
    if (text(name).empty()) {
      return std::nullopt;
    }
    if (auto parsed = parse(text(name))) {
      return parsed;
    }
    throw BadSetting(name, "='", environment_(name), "' is not valid: expected ", accepted);
  }

  bool flag(const char* name) const { return value(name, parse_bool, "1 or 0 (or true or false)").value_or(false); }

 private:
  const Environment& environment_;
};

std::optional<int> parse_device_count(std::string_view text) {
  const auto count = parse_number<int>(text);
  return count && *count >= 1 && *count <= kMaxDevices ? count : std::nullopt;
}

std::optional<uint64_t> parse_capacity(std::string_view text) {
  const auto bytes = parse_bytes(text);
  return bytes && *bytes >= kSmallestDevice && *bytes <= kLargestDevice ? bytes : std::nullopt;
}

}  // namespace

Settings Settings::read(const Environment& environment) {
  const Reader reader(environment);
  Settings settings;
  if (const auto driver = reader.text("KEEL_DRIVER"); !driver.empty()) {
    settings.driver = driver;
  }
  const char* devices = reader.text("KEEL_DEVICES").empty() ? "LOCAL_WORLD_SIZE" : "KEEL_DEVICES";
  settings.devices =
      reader.value(devices, parse_device_count, concat("a whole number from 1 to ", kMaxDevices)).value_or(0);
  settings.memory =
      reader.value("KEEL_MEMORY", parse_capacity, "a size from 2MiB to 4TiB, such as 512MiB, 16 GB or 1.5g")
          .value_or(0);
  settings.as_cuda = !reader.text("KEEL_GPU").empty();
  settings.as_npu = reader.flag("_KEEL_AS_NPU");
  if (settings.as_npu && settings.as_cuda) {
    throw BadSetting("--npu cannot be combined with --gpu or KEEL_GPU: a process has one accelerator");
  }
  const bool defers = (settings.as_cuda || settings.as_npu) && reader.text("KEEL_LAUNCH_BLOCKING").empty();
  const char* vendors = settings.as_npu ? "ASCEND_LAUNCH_BLOCKING" : "CUDA_LAUNCH_BLOCKING";
  settings.launch_blocking = reader.flag(defers ? vendors : "KEEL_LAUNCH_BLOCKING");
  settings.uncached = settings.as_npu && reader.flag("PYTORCH_NO_NPU_MEMORY_CACHING");
  settings.sanitize = reader.flag("KEEL_SANITIZE");
  settings.dry_run = reader.flag("_KEEL_DRY_RUN");
  settings.is_alone = reader.flag("_KEEL_ALONE");
  if (settings.dry_run && settings.driver != "host") {
    throw BadSetting("a dry run needs the host driver, but KEEL_DRIVER is '", settings.driver, "'");
  }
  settings.kernels = reader.text("KEEL_KERNELS");
  return settings;
}

}  // namespace keel
