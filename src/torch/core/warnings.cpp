#include "core/warnings.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace keel {
namespace {

class DeferredWarnings final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    const std::scoped_lock lock(mutex_);
    const auto same = [&](const c10::Warning& other) { return other.msg() == warning.msg(); };
    if (warnings_.size() < kLimit && std::ranges::none_of(warnings_, same)) {
      warnings_.push_back(warning);
      any_ = true;
    }
  }

  std::vector<c10::Warning> take() {
    if (!any_) {
      return {};
    }
    const std::scoped_lock lock(mutex_);
    any_ = false;
    return std::exchange(warnings_, {});
  }

 private:
  static constexpr size_t kLimit = 100;  // A program may never synchronise.

  std::mutex mutex_;
  std::atomic<bool> any_{false};
  std::vector<c10::Warning> warnings_;
};

DeferredWarnings& deferred() {
  static auto* const instance = new DeferredWarnings;
  return *instance;
}

}  // namespace

c10::WarningHandler& deferring_warning_handler() { return deferred(); }

void emit_deferred_warnings() {
  for (const auto& warning : deferred().take()) {
    c10::warn(warning);
  }
}

}  // namespace keel
