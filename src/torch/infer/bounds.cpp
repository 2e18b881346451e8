#include "infer/bounds.h"

#include <ATen/EmptyTensor.h>

#include "execute/cpu_kernel.h"
#include "infer/meta.h"
#include "observers/dry_run.h"

namespace keel::ops {

at::Tensor without_values(c10::IntArrayRef sizes, c10::ScalarType type) { return at::detail::empty_meta(sizes, type); }

c10::IValue BoundedCall::operator[](const char* parameter) const {
  return argument(handle.schema(), arguments, parameter);
}

int64_t BoundedCall::doubted(int64_t bound) const {
  observers::DryRun::instance().note_doubt(handle.schema().name());
  return bound;
}

void BoundedCall::note_guess() { observers::DryRun::instance().note_doubt(); }

int64_t BoundedCall::count_or_all(const at::Tensor& mask) const {
  const std::optional<int64_t> count = count_(mask);
  return count ? *count : doubted(mask.numel());
}

std::optional<torch::jit::Stack> largest_results(const c10::OperatorHandle& handle, Values arguments, CountTrue count) {
  const auto* bound =
      find_part(definition_of(handle.schema().name()).bounds, handle, [](auto /*any*/) { return true; });
  return bound != nullptr ? (*bound)(BoundedCall(handle, arguments, count)) : std::nullopt;
}

std::unique_ptr<Plan> infer_without_values(const Call& call) {
  const auto count = [&](const at::Tensor& mask) -> std::optional<int64_t> {
    const Access access = access_of(mask, Access::kRead);
    if (state_of({&access, 1}) != Observer::Data::kReal) {
      return std::nullopt;
    }
    call.stream().drain();
    const KernelScope scope;
    return Layout(mask).cpu_view(access.address()).count_nonzero().item<int64_t>();
  };
  auto plan = std::make_unique<Plan>(call);
  plan->if_unknown = IfUnknown::kNeverRuns;
  if (const auto results = largest_results(call.op().handle, call.arguments(), count)) {
    plan->set_results(*results);
    return plan;
  }
  return infer_by_meta(call, *plan) ? std::move(plan) : nullptr;
}

}  // namespace keel::ops
