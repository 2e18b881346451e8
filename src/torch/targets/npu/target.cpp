#include "targets/npu/target.h"

#include <set>

#include "core/library.h"
#include "core/silence.h"
#include "runtime/text.h"
#include "runtime/visibility.h"
#include "targets/npu/fallback.h"
#include "targets/npu/formats.h"
#include "targets/npu/types.h"

namespace keel::targets {
namespace {

// torch_npu's lists are older than CUDA's, and give the operators that they share the same policies.
void narrow_autocast() {
  constexpr std::string_view kCast =
#include "targets/npu/tables/autocast.inc"
      ;
  const std::vector<std::string_view> names = split(kCast, ' ');
  const std::set cast(names.begin(), names.end());
  auto& library = new_library("aten", target().autocast);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getRegistrationsForDispatchKey(target().autocast)) {
    if (name.name.starts_with("aten::") && !cast.contains(npu::without_namespace(name.name))) {
      library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFallthrough());
    }
  }
}

}  // namespace

Target npu_device(int soc_version, uint64_t memory) {
  constexpr int kFirst910B = 220;
  constexpr int kFirst910_93 = 250;
  const npu::Family if_910 = soc_version < kFirst910_93 ? npu::k910B : npu::k910_93;
  npu::choose_family(soc_version < kFirst910B ? npu::k310P : if_910);
  return {.id = Target::kNpu,
          .name = "npu",
          .words = {.runtime = "NPU", .device = "NPU"},
          .graph_registry_key = "NPU",
          .kernel_call = "aclrtLaunchKernel",
          .copy_call = "aclrtMemcpyAsync",
          .is_a_chip = true,
          .memory = memory,
          .visibility_variable = "ASCEND_RT_VISIBLE_DEVICES",
          .parse_visibility = visible_ascend_devices,
          .announce_cpu_fallback = npu::announce_fallback,
          .finish_activation = [] {
            const Silence silence;  // PyTorch warns of a kernel that hides another.
            npu::add_fallback_check();
            npu::add_type_checks();
            npu::register_contiguous();
            narrow_autocast();
          }};
}

}  // namespace keel::targets
