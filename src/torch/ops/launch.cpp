#include "ops/launch.h"

#include "device/backend.h"
#include "device/profiler.h"
#include "device/synchronize.h"
#include "ops/dry_run.h"
#include "ops/graph.h"
#include "ops/infer.h"
#include "ops/launch_stats.h"
#include "ops/learn.h"
#include "ops/library.h"
#include "ops/plan_cache.h"
#include "ops/races.h"
#include "ops/submit.h"

namespace keel::ops {
namespace {

void forbid_waiting(std::string_view op, const Stream& stream) {
  if (Capture* capture = stream.capture()) {
    capture->refuse(c10::str(op, ", which waits for its stream"));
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
  Record record(call, *plan, outputs);

  at::Tensor* next = outputs.data();
  for (const c10::IValue& result : plan->results) {
    results.push_back(map_tensors(result, [&](const at::Tensor&) { return std::exchange(*next++, {}); }));
  }
  if (Capture* capture = call.stream().capture()) [[unlikely]] {
    static_cast<Graph*>(capture)->add_launch(call.stream(), std::move(plan), record, call.generator());
  } else {
    submit(std::move(plan), record, call.stream());
  }
  if (g_sanitizer != nullptr) [[unlikely]] {
    note_launch(call, results);
  }
  finish_launch(call.op().name, call.stream());
}

PlanRef remember(const Call& call, std::unique_ptr<Plan> plan) {
  plan->library_kernel = g_library != nullptr ? g_library->find(*plan) : nullptr;
  return plan_cache::insert(call.key(), std::move(plan));
}

// Nothing may run, so stand-ins take the place of a first run.
PlanRef plan_while_capturing(const Call& call, bool may_cache) {
  if (!may_cache) {
    forbid_waiting(call.op().name, call.stream());
  }
  auto plan = infer_despite_values(call);
  if (!plan) {
    call.stream().capture()->refuse(
        c10::str(call.op().name, ", whose arguments are wrong or which must first run once outside the capture"));
  }
  return remember(call, std::move(plan));
}

void launch_without_plan(const Call& call, Results& results) {
  const bool needs_values = call.op().foreign || call.op().depends_on_values(call.arguments());
  const bool may_cache = !needs_values && call.has_key() && !reads_changed_default_dtype(call);
  // Inference is used on an idle stream too, so that errors do not depend on timing.
  if (auto plan = may_cache ? infer(call) : nullptr) {
    enqueue(call, remember(call, std::move(plan)), results);
    return;
  }
  if (call.stream().capture() != nullptr) {
    enqueue(call, plan_while_capturing(call, may_cache), results);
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
    const Profiled profiled(call.stream(), call.op().name);
    lesson = learn(call);
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error&) {
    // An index out of range, say, is reported at a synchronisation whether or not the call has been seen before.
    auto plan = may_cache ? infer_despite_values(call) : nullptr;
    if (!plan) {
      throw;
    }
    enqueue(call, remember(call, std::move(plan)), results);
    return;
  }
  if (may_cache && lesson.plan) {
    remember(call, std::move(lesson.plan));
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

}  // namespace

Results launch(const Operator& op, std::span<c10::IValue> arguments) {
  Results results;
  if (!DryRun::active()) [[likely]] {
    dispatch(Call(op, arguments), results);
  } else if (op.returns_only_arguments()) {
    results.resize(op.returned_parameters.size());
  } else {
    throw DryRun::NeedsValues();
  }
  return results;
}

void launch_in_place(const Call& call) {
  Results results;
  dispatch(call, results);
}

void finish_launch(std::string_view op, Stream& stream) {
  if (backend::settings().launch_blocking && stream.capture() == nullptr) [[unlikely]] {
    wait_unasked(op, stream);
  } else {
    LaunchStats::count_queued();
  }
}

void wait_for_values(std::string_view op, Stream& stream) {
  forbid_waiting(op, stream);
  LaunchStats::count_waited(op);
  synchronize(stream);
}

void wait_unasked(std::string_view op, Stream& stream) {
  forbid_waiting(op, stream);
  LaunchStats::count_waited(op);
  synchronize_unasked(stream);
}

}  // namespace keel::ops
