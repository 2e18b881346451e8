#include "execute/teams.h"

#include "execute/openmp.h"
#include "runtime/bytes.h"
#include "runtime/serial_executor.h"

namespace keel::ops {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostQuickBytes = 2 * kMiB;

// A first run is cold, and any may be interrupted.
constexpr int kTrials = 3;
constexpr int kProvedQuick = -1;

// A team takes the caller's core too, and goes on spinning there. The more cores, the less that matters.
std::chrono::nanoseconds worth_a_team(int64_t threads) {
  return std::max<std::chrono::nanoseconds>(1000us / (threads * threads), 10us);
}

// Each thread that leads a team keeps it for good. So one default stream does, and the other streams share a leader.
bool leads_own_team(const Stream& stream) {
  static std::atomic<const Stream*> leader{nullptr};
  const Stream* known = nullptr;
  return stream.id() == 0 && (leader == &stream || leader.compare_exchange_strong(known, &stream));
}

}  // namespace

bool may_be_quick(const Plan& plan) {
  size_t bytes = 0;
  for (const Plan::Operand& operand : plan.operands) {
    bytes += plan.op.definition.has(Traits::kIndexed) && operand.parameter == 0 ? 0 : operand.layout.span;
  }
  for (const Plan::Output& output : plan.outputs) {
    bytes += output.layout.span;
  }
  return bytes <= kMostQuickBytes && !plan.op.definition.has(Traits::kSpins);
}

void lead_a_team(const Stream& stream, c10::function_ref<void()> kernel) {
  if (leads_own_team(stream)) {
    kernel();
  } else {
    static auto* const shared_leader = new SerialExecutor("keel-team");
    shared_leader->run(kernel);
  }
}

void run_with_threads(Plan& plan, const Stream& stream, c10::function_ref<void()> kernel) {
  if (plan.state.threads == 1) {
    kernel();
    return;
  }
  int slow_runs = plan.slow_runs.load(std::memory_order_relaxed);
  if (slow_runs == 0 && !may_be_quick(plan)) [[unlikely]] {
    plan.slow_runs = slow_runs = kTrials;
  }
  if (slow_runs < kTrials) {
    InTurns turns;  // NOLINT(misc-const-correctness): the kernel's regions change it.
    kernel();
    if (slow_runs != kProvedQuick) [[unlikely]] {
      plan.slow_runs = turns.time_in_regions < worth_a_team(plan.state.threads) ? kProvedQuick : slow_runs + 1;
    }
  } else {
    lead_a_team(stream, kernel);
  }
}

}  // namespace keel::ops
