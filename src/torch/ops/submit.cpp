#include "ops/submit.h"

#include "device/profiler.h"
#include "ops/launch_stats.h"
#include "ops/library.h"
#include "ops/shells.h"
#include "ops/staged_record.h"
#include "runtime/process.h"

namespace keel::ops {
namespace {

// The exception being handled, with the operator's name added and its type kept.
std::exception_ptr blame(const Operator& op) {
  const std::string context = c10::str("keel: ", op.name, " failed on the device. This is reported at a later ",
                                       "synchronisation; set KEEL_LAUNCH_BLOCKING=1 to have it raised by the call.");
  try {
    throw;
  } catch (c10::Error& error) {
    error.add_context(backend::settings().launch_blocking ? c10::str("in ", op.name) : context);
    return std::current_exception();
  } catch (const std::exception& error) {
    return std::make_exception_ptr(std::runtime_error(c10::str(error.what(), "\n  ", context)));
  } catch (...) {
    return std::make_exception_ptr(std::runtime_error(context));
  }
}

// A library may decline for a call's values, so it is asked every time.
bool run_in_library(const Plan& plan, Record::Reader record, Stream& stream) {
  const bool served = plan.library_kernel->run(plan, record, stream);
  if (served) {
    LaunchStats::count_library();
  }
  return served;
}

void execute(const void* payload) noexcept {
  Record::Reader record(payload);
  const PlanRef plan(record.read<Plan*>());
  Stream& stream = *record.read<Stream*>();
  run_record(*plan, record, stream);
}

void queue_record(PlanRef& plan, const Record& record, Stream& stream) {
  stream.call(execute, record.data(), record.size_in_bytes());
  plan.release();  // NOLINT(bugprone-unused-return-value): the record holds this reference now.
}

}  // namespace

void submit(PlanRef plan, Record& record, Stream& stream) {
  const Profiled profiled(stream, plan->op.name);
  if (plan->library_kernel != nullptr && Library::queues_its_own_work() &&
      run_in_library(*plan, record.arguments(), stream)) {
    return;
  }
  if (!Staging::needed()) [[likely]] {
    queue_record(plan, record, stream);
    return;
  }
  StagedRecord staged(*plan, record, stream);
  const Uninterruptible uninterruptible;
  queue_record(plan, record, stream);
  staged.write_back();
  LaunchStats::count_staged();
}

void run_record(Plan& plan, Record::Reader record, Stream& stream) noexcept {
  if (process::exiting()) {
    return;
  }
  const auto turn = stream.take_turn();
  std::unique_ptr<Shells> shells;
  try {
    plan.state.apply_to_worker();
    if (plan.library_kernel != nullptr && !Library::queues_its_own_work()) {
      const Allocations temporaries(Allocations::Temporaries::kFromScratch);
      if (run_in_library(plan, record, stream)) {
        return;
      }
    }
    shells = plan.take_shells();
    shells->bind(record);
    if (shells->run()) {
      plan.keep_shells(std::move(shells));
    }
  } catch (...) {
    stream.fail(blame(plan.op));
    if (shells) {
      shells->zero_outputs();
    }
  }
}

}  // namespace keel::ops
