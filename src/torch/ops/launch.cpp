#include "ops/launch.h"

#include "device/backend.h"
#include "device/synchronize.h"
#include "ops/dry_run.h"
#include "ops/infer.h"
#include "ops/launch_stats.h"
#include "ops/learn.h"
#include "ops/plan_cache.h"
#include "ops/races.h"
#include "ops/shells.h"
#include "runtime/process.h"

namespace keel::ops {
namespace {

using Results = c10::SmallVector<c10::IValue, 4>;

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

// Runs on the driver's thread.
void execute(const void* payload) noexcept {
  Record::Reader record(payload);
  const PlanRef plan(record.read<Plan*>());
  Stream& stream = *record.read<Stream*>();
  if (process::exiting()) {
    return;
  }
  const auto turn = stream.take_turn();
  std::unique_ptr<Shells> shells;
  try {
    plan->state.apply_to_worker();
    shells = plan->take_shells();
    shells->bind(record);
    if (shells->run()) {
      plan->keep_shells(std::move(shells));
    }
  } catch (...) {
    stream.fail(blame(plan->op));
    if (shells) {
      shells->zero_outputs();
    }
  }
}

// The default dtype is global, so a kernel would read it when it runs, by when the program may have set it back.
// It only decides anything where no operand is floating-point.
bool reads_changed_default_dtype(const Call& call) {
  return c10::get_default_dtype_as_scalartype() != c10::kFloat && call.op().pointwise &&
         std::ranges::none_of(call.operands(), [](const Call::Operand& operand) {
           return !operand.by_value && operand.tensor->is_floating_point();
         });
}

void enqueue(const Call& call, PlanRef plan, Results& results) {
  for (size_t index = 0; index < plan->operands.size(); ++index) {
    if (plan->operands[index].resized) [[unlikely]] {
      plan->operands[index].layout.resize(*call.operands()[index].tensor);
    }
  }
  c10::SmallVector<at::Tensor, 4> outputs;
  for (const Plan::Output& output : plan->outputs) {
    outputs.push_back(output.layout.allocate(call.stream()));
  }
  const Record record(call, *plan, outputs);

  auto* next = outputs.begin();
  for (size_t index = 0; index < plan->results.size(); ++index) {
    const int parameter = call.op().returned_parameters[index];
    results.push_back(parameter >= 0
                          ? call.arguments()[parameter]
                          : map_tensors(plan->results[index], [&](const at::Tensor&) { return std::move(*next++); }));
  }
  call.stream().call(execute, record.data(), record.size_in_bytes());
  plan.release();  // NOLINT(bugprone-unused-return-value): the record holds this reference now.
  if (g_sanitizer != nullptr) [[unlikely]] {
    note_launch(call, results);
  }
  finish_launch(call.op().name, call.stream());
}

void launch_without_plan(const Call& call, Results& results) {
  const bool needs_values = call.op().foreign || call.op().depends_on_values(call.arguments());
  const bool may_cache = !needs_values && call.has_key() && !reads_changed_default_dtype(call);
  // Inference is used on an idle stream too, so that errors do not depend on timing.
  if (auto plan = may_cache ? infer(call) : nullptr) {
    enqueue(call, plan_cache::insert(call.key(), std::move(plan)), results);
    return;
  }
  if (call.op().foreign) {
    wait_unasked(call.op().name, call.stream());
  } else if (needs_values) {
    if (g_sanitizer != nullptr) {
      note_launch(call, {});
    }
    wait_for_values(call.op().name, call.stream());
  } else {
    LaunchStats::count_waited(call.op().name);
    call.stream().drain();
  }
  Lesson lesson;
  try {
    lesson = learn(call);
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error&) {
    // An index out of range, say, is reported at a synchronisation whether or not the call has been seen before.
    auto plan = may_cache ? infer_despite_values(call) : nullptr;
    if (!plan) {
      throw;
    }
    enqueue(call, plan_cache::insert(call.key(), std::move(plan)), results);
    return;
  }
  if (may_cache && lesson.plan) {
    plan_cache::insert(call.key(), std::move(lesson.plan));
  }
  results.append(std::move_iterator(lesson.results.begin()), std::move_iterator(lesson.results.end()));
  // On CUDA too, an operator that waits to learn a shape launches again to fill its results.
  const auto is_number = [](const c10::IValue& result) { return result.isScalar(); };
  if (g_sanitizer != nullptr && (call.op().foreign || results.empty() || !std::ranges::all_of(results, is_number))) {
    note_launch(call, results);
  }
}

void dispatch(const Call& call, Results& results) {
  if (PlanRef plan = call.has_key() ? plan_cache::find(call.key()) : nullptr) [[likely]] {
    enqueue(call, std::move(plan), results);
  } else {
    launch_without_plan(call, results);
  }
}

void pretend(const Operator& op, Values arguments, Results& results) {
  if (!op.returns_only_arguments()) {
    throw DryRun::NeedsValues();
  }
  for (const int parameter : op.returned_parameters) {
    results.push_back(arguments[parameter]);
  }
}

}  // namespace

void launch(const Operator& op, torch::jit::Stack& stack) {
  const std::span<c10::IValue> arguments = std::span(stack).last(op.parameters.size());
  Results results;
  if (DryRun::active()) [[unlikely]] {
    pretend(op, Values(arguments.data(), arguments.size()), results);
  } else {
    dispatch(Call(op, arguments), results);
  }
  torch::jit::drop(stack, arguments.size());
  for (c10::IValue& result : results) {
    stack.push_back(std::move(result));
  }
}

void launch_in_place(const Call& call) {
  Results results;
  dispatch(call, results);
}

void finish_launch(std::string_view op, Stream& stream) {
  if (backend::settings().launch_blocking) [[unlikely]] {
    wait_unasked(op, stream);
  } else {
    LaunchStats::count_queued();
  }
}

void wait_for_values(std::string_view op, Stream& stream) {
  LaunchStats::count_waited(op);
  synchronize(stream);
}

void wait_unasked(std::string_view op, Stream& stream) {
  LaunchStats::count_waited(op);
  synchronize_unasked(stream);
}

}  // namespace keel::ops
