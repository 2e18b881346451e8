#include "accelerator/registration.h"

#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AllocatorConfig.h>
#include <torch/csrc/autograd/engine.h>

#include "allocators/device_allocator.h"
#include "allocators/pinned_allocator.h"
#include "commands/synchronize.h"
#include "core/backend.h"
#include "core/warnings.h"
#include "observers/staging.h"

namespace keel {
namespace {

// Autograd counts devices once, at the first backward(), and asserts on any that appear later. It has no public way
// to ask whether that has happened.
struct EngineAccess : torch::autograd::Engine {
  static bool has_started() { return get_default_engine().*&EngineAccess::thread_pool_shared_ != nullptr; }
};

// PyTorch parses the text first, and refuses keys that it has not been told of.
void follow_allocator_settings() {
  using c10::CachingAllocator::AcceleratorAllocatorConfig;
  for (const std::string_view key : memory::Config::keys()) {
    AcceleratorAllocatorConfig::getMutableKeys().emplace(key);
  }
  const auto follow = [](const std::string& text) {
    try {
      for (const std::string& warning : backend::configure_memory(text)) {
        TORCH_WARN(warning);
      }
    } catch (const BadSetting& error) {
      TORCH_CHECK_VALUE(false, error.what());
    }
  };
  AcceleratorAllocatorConfig::registerDeviceConfigParserHook(follow, {});
}

}  // namespace

void check_can_register() {
  TORCH_CHECK(!at::isPrivateUse1HooksRegistered() && !c10::is_privateuse1_backend_registered(),
              "Keel cannot be activated: PyTorch has room for one PrivateUse1 device, and '",
              c10::get_privateuse1_backend(), "' has taken it");
  TORCH_CHECK(!EngineAccess::has_started(),
              "Keel cannot be activated after the process's first backward(), when autograd fixes its set of devices. "
              "Activate it at the top of the program.");
}

void register_device() {
  register_guard();
  register_hooks();
  register_profiler();
  c10::SetAllocator(target().type, &device_allocator(), /*priority=*/UINT8_MAX);
  at::setHostAllocator(target().type, &pinned_allocator(), /*priority=*/UINT8_MAX);
  g_after_host_wait = emit_deferred_warnings;
  if (!backend::driver().host_addressable()) {
    observers::start_staging([](const Stream& stream, size_t bytes) {
      const auto block = std::make_shared<c10::DataPtr>(allocate_pinned_for(stream, bytes));
      return std::shared_ptr<void>(block, block->get());
    });
  }
  follow_allocator_settings();
  // Until this has run, PyTorch answers "not pinned" without asking.
  at::globalContext().lazyInitDevice(target().type);
}

}  // namespace keel
