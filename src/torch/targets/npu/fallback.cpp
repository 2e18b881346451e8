#include "targets/npu/fallback.h"

#include <unordered_set>

#include "core/refusal.h"
#include "plan/call.h"
#include "runtime/text.h"
#include "targets/npu/types.h"

namespace keel::npu {
namespace {

// PyTorch makes some composites of these, where the chip has a kernel for the whole.
constexpr std::array<std::string_view, 6> kPartsOnTheCpu{"_scaled_dot_product_flash_attention_for_cpu",
                                                         "_scaled_dot_product_flash_attention_for_cpu_backward",
                                                         "_weight_norm_interface",
                                                         "_weight_norm_interface_backward",
                                                         "mkldnn_rnn_layer",
                                                         "mkldnn_rnn_layer_backward"};

// Returns the overload that torch_npu names, which for a structured operator is its `out` form, or nothing.
std::string_view fallback_of(std::string_view overload) {
  static const auto* const table = [] {
    constexpr std::string_view kFallbacks =
#include "targets/npu/tables/fallbacks.inc"
        ;
    auto* made = new std::unordered_map<std::string_view, std::string_view>;
    for (const std::string_view entry : split(kFallbacks, ' ')) {
      made->emplace(entry.substr(0, entry.find('=')), entry.substr(entry.find('=') + 1));
    }
    return made;
  }();
  const auto found = table->find(overload);
  return found != table->end() ? found->second : "";
}

void check_has_kernel(const ops::Call& call, ops::CheckResult& result) {
  const std::string name = c10::toString(call.op().handle.operator_name());
  if (std::ranges::count(kPartsOnTheCpu, without_namespace(name)) != 0) {
    return;
  }
  const std::string_view fallback = fallback_of(without_namespace(name));
  // op-plugin allocates every result with plain strides.
  result.has_contiguous_results = fallback.empty();
  if (!fallback.empty()) {
    result.wait = ops::CheckResult::kAfter;  // Such a call has no plan, so this check runs each time.
    announce_fallback({concat("aten::", fallback), ""});
  }
}

bool is_fallback_disabled() {
  const char* value = std::getenv("TORCH_NPU_FALLBACK_CPU_DISABLE");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::strtol(value, nullptr, 10) != 0;
}

bool is_first_fallback(const std::string& name) {
  static auto* const mutex = new std::mutex;
  static auto* const seen = new std::unordered_set<std::string>;
  const std::scoped_lock lock(*mutex);
  return seen->insert(name).second;
}

}  // namespace

void announce_fallback(const c10::OperatorName& name) {
  if (ChecksSuspended::active()) {
    return;
  }
  TORCH_CHECK(!is_fallback_disabled(), "The operator '", name,
              "' would execute its main computation on CPU through dispatcher backend fallback because no kernel is "
              "registered for the NPU PrivateUse1 backend, but CPU fallback is disabled by "
              "TORCH_NPU_FALLBACK_CPU_DISABLE=1.");
  if (is_first_fallback(c10::toString(name))) {
    TORCH_WARN("CAUTION: The operator '", name,
               "' is not currently supported on the NPU backend and will fall back to run on the CPU. This may have "
               "performance implications.");
  }
}

void add_fallback_check() { ops::add_general_check(check_has_kernel); }

}  // namespace keel::npu
