#include "launch/launch.h"

#include <c10/util/accumulate.h>

#include "accelerator/generator.h"
#include "core/refusal.h"
#include "core/run_now.h"
#include "execute/worker.h"
#include "infer/bounds.h"
#include "infer/infer.h"
#include "infer/shapes_only.h"
#include "launch/dataflow.h"
#include "launch/immediate.h"
#include "launch/overflows.h"
#include "plan/cost_plan.h"
#include "plan/library.h"
#include "plan/plan_cache.h"
#include "runtime/source_location.h"

namespace keel::ops {
namespace {

// One call of an operator, as a command.
class Launch final : public Work {
 public:
  Launch(const Call& call, PlanRef plan, c10::ArrayRef<at::Tensor> outputs)
      : Work({.name = plan->op.name, .kind = plan->kind}), record_(call, *plan, outputs), plan_(std::move(plan)) {
    if (plan_->op.generator >= 0) [[unlikely]] {
      generator_ = generator_or_default(call.arguments()[plan_->op.generator].toOptional<at::Generator>(),
                                        call.stream().device().index());
      if (call.stream().capture() != nullptr) {
        check_admitted(generator_, call.stream());
      }
    }
    if_unknown = plan_->if_unknown;
    if (const at::Tensor* host = call.host_operand()) [[unlikely]] {
      host_storage = host->storage();
    }
  }

  std::span<const Access> accesses() const override {
    if (accesses_.empty()) {
      record_.list_accesses(accesses_);
    }
    return accesses_;
  }

  std::shared_ptr<sanitizer::Dataflow> dataflow() const override { return dataflow_of(record_); }

  const clock::Cost& cost(clock::Cost& /*scratch*/) const override { return plan_->cost; }

  std::optional<Choice> choice() const override {
    const Operator& op = plan_->op;
    const auto dim =
        op.definition.has(Traits::kChooses) ? op.handle.schema().argumentIndexWithName("dim") : std::nullopt;
    if (!dim || op.has_out || !plan_->arguments[*dim].isInt()) {
      return std::nullopt;
    }
    const Layout& scores = plan_->operands[0].layout;
    const Layout& indices = plan_->outputs.back().layout;
    if (scores.sizes.size() < 2 || scores.span == 0 || indices.span == 0 || !c10::isFloatingType(scores.dtype)) {
      return std::nullopt;
    }
    const auto along = c10::maybe_wrap_dim(plan_->arguments[*dim].toInt(), std::ssize(scores.sizes));
    if (c10::multiply_integers(indices.sizes) < scores.sizes[along]) {
      return std::nullopt;  // There are too few to go round, as when the next tokens are picked from a vocabulary.
    }
    const bool keeps_dim = indices.sizes.size() == scores.sizes.size() && indices.sizes[along] > 1;
    return Choice{.among = scores.sizes[along],
                  .count = keeps_dim ? indices.sizes[along] : 1,
                  .stride = keeps_dim ? indices.strides[along] : 1};
  }

  Overflows overflows() const override { return overflows_of(record_); }

  void execute(const Submission& submission) override {
    if (!run_on_device(submission)) [[likely]] {
      run_on_cpu(submission);
    }
  }

  bool run_on_device(const Submission& submission) override {
    Stream& stream = submission.stream();
    record_.set_stream(stream);
    if (generator_.defined()) [[unlikely]] {
      record_.set_random(next_random_state(generator_, plan_->random_words));
    }
    return plan_->library_kernel != nullptr && Library::queues_its_own_work() && submission.moved.empty() &&
           run_in_library(*plan_, record_.arguments(), stream);
  }

  void run_on_cpu(const Submission& submission) override {
    Stream& stream = submission.stream();
    PlanRef plan = is_in_graph ? plan_cache::share(*plan_) : std::move(plan_);
    if (!submission.moved.empty()) [[unlikely]] {
      queue(stream, record_.moved_to(submission.moved));
    } else {
      queue(stream, record_);
    }
    plan.release();  // NOLINT(bugprone-unused-return-value): the queued record holds this reference now.
  }

  // Later draws stay those of a real run.
  void skip(const Submission& /*submission*/) override {
    if (generator_.defined()) {
      next_random_state(generator_, plan_->random_words);
    }
  }

  // A graph draws from the state that its generator had at the capture, even if the generator is given another.
  std::unique_ptr<Work> keep() && override {
    generator_ = generator_.defined() ? generator_.graphsafe_get_state() : generator_;
    return std::make_unique<Launch>(std::move(*this));
  }
  std::string describe() const override { return c10::toString(plan_->op.handle.operator_name()); }

 private:
  static void queue(Stream& stream, const Record& record) {
    stream.call(ops::execute, record.data(), record.size_in_bytes());
  }

  Record record_;
  PlanRef plan_;
  at::Generator generator_;
  mutable Accesses accesses_;
};

// All memory is taken before any tensor is changed, so that running out of it changes nothing.
void resize_outs(const Call& call, const Plan& plan, Outputs& outputs) {
  std::vector<Layout::Resize> resizes;
  for (size_t index = 0; index < plan.operands.size(); ++index) {
    if (plan.operands[index].resized) {
      resizes.emplace_back(plan.operands[index].layout, *call.operands()[index].tensor);
    }
  }
  plan.allocate_outputs(call.stream(), outputs);
  std::ranges::for_each(resizes, &Layout::Resize::commit);
}

[[gnu::noinline]] void launch_in_general(const Call& call, PlanRef plan, Results& results) {
  Outputs outputs;
  if (plan->resizes) [[unlikely]] {
    resize_outs(call, *plan, outputs);
  } else {
    plan->allocate_outputs(call.stream(), outputs);
  }
  const torch::jit::Stack& structure = plan->results;
  Launch work(call, std::move(plan), outputs);

  at::Tensor* next = outputs.data();
  for (const c10::IValue& result : structure) {
    results.push_back(map_tensors(result, [&](const at::Tensor&) { return std::exchange(*next++, {}); }));
  }
  enqueue(call.stream(), work);
}

void launch_planned(const Call& call, PlanRef plan, Results& results) {
  if (const auto raise = g_raise_last_error.load(std::memory_order_relaxed)) [[unlikely]] {
    plan->kind != Command::kCopy && !ChecksSuspended::active() ? raise() : void();
  }
  // The allocations and the launch are on one line of the program.
  std::optional<SourceLocation::Cached> location;
  if (has_observers()) [[unlikely]] {
    location.emplace();
  }
  if (!plan->returns_one_tensor()) {
    return launch_in_general(call, std::move(plan), results);
  }
  at::Tensor output = plan->outputs[0].layout.allocate(call.stream());
  Launch work(call, std::move(plan), output);
  results.emplace_back(std::move(output));
  enqueue(call.stream(), work);
}

void wait_as(const Call& call, Immediate::Wait wait, Accesses accesses = {}) {
  run_now(call.stream(),
          {.label = {.name = call.op().name}, .wait = wait, .runner = Task::kDevice, .accesses = std::move(accesses)},
          [](const Submission& /*submission*/) {});
}

// Zeros can be bad indices, so an operator that checks its values is not given them.
IfUnknown choice_without_values(const Plan& plan) {
  const Definition& definition = plan.op.definition;
  const auto is_real_number = [](const auto& each) {
    return !c10::isIntegralType(each.layout.dtype, /*includeBool=*/true);
  };
  const auto writes_real_numbers = [&](const Plan::Operand& operand) {
    return operand.written && is_real_number(operand);
  };
  if (definition.has(Traits::kFalseIfUnknown)) {
    return IfUnknown::kNeedsReal;
  }
  if (definition.has(Traits::kAsserts) || std::ranges::any_of(plan.outputs, is_real_number) ||
      std::ranges::any_of(plan.operands, writes_real_numbers)) {
    return IfUnknown::kIsSkipped;
  }
  return definition.has(Traits::kTrueIfUnknown) ? IfUnknown::kIsTrue : IfUnknown::kRunsOnZeros;
}

// This is for a call that would wait for values. It returns false if they exist, or if only its kernel can tell the
// results.
bool launch_without_values(const Call& call, Immediate::Wait wait, Results& results) {
  const Accesses read = call.reads();
  auto plan = state_of(read) == Observer::Data::kReal ? nullptr : infer_without_values(call);
  if (!plan) {
    return false;
  }
  wait_as(call, wait, read);
  plan->allocation_plan = allocation_plan_of(call, *plan);
  plan->cost = cost_of(call, *plan);
  launch_planned(call, plan_cache::adopt(std::move(plan)), results);
  return true;
}

[[gnu::noinline]] void enforce(const CheckResult& checked, const Call& call) {
  if (ChecksSuspended::active()) {
    return;
  }
  if (checked.refusal) {
    std::rethrow_exception(checked.refusal);
  }
  if (checked.nondeterministic != nullptr) {
    at::Context::alertNotDeterministic(checked.nondeterministic);
  }
  if (checked.wait == CheckResult::kBefore) {
    wait_as(call, Immediate::kAsCudaDoes);
  }
}

void lay_results_out(const CheckResult& checked, Plan& plan) {
  for (Plan::Output& output : plan.outputs) {
    const Layout& layout = output.layout;
    const bool is_image = checked.image_format && (layout.sizes.size() == 4 || layout.sizes.size() == 5);
    const bool is_laid_out = is_image || (checked.has_contiguous_results && !layout.is_plain);
    if (layout.conjugate || layout.negative || !is_laid_out) {
      continue;
    }
    const at::Tensor view = layout.cpu_view(nullptr);
    view.unsafeGetTensorImpl()->empty_tensor_restride(checked.image_format.value_or(c10::MemoryFormat::Contiguous));
    if (view.strides() != layout.strides) {
      output = {.layout = Layout(view), .allocation = -1};
    }
  }
}

[[gnu::noinline]] void launch_unplanned(const Call& call, Results& results) {
  // A library is not given empty tensors, and models clear some in each step, each of which would be staged.
  if (g_library != nullptr && call.op().name == "aten::zero_" && call.operands()[0].tensor->numel() == 0) {
    results.resize(1);
    return;
  }
  CheckResult checked = run_checks(call);
  const bool waits_anyway = call.op().depends_on_values(call.arguments()) || checked.wait == CheckResult::kAfter;
  const auto as_cuda = checked.wait == CheckResult::kUnseen ? Immediate::kInDriver : Immediate::kAsCudaDoes;
  const auto wait = call.op().foreign ? Immediate::kKeelOnly : as_cuda;
  if (waits_anyway) {
    checked.wait = CheckResult::kNever;
  }
  enforce(checked, call);
  if (waits_anyway) {
    if (!launch_without_values(call, wait, results)) {
      run_immediately(call, wait, results);
    }
    return;
  }
  auto plan = call.has_key() ? infer(call) : nullptr;
  if (!plan) {
    run_immediately(call, Immediate::kKeelOnly, results);
    return;
  }
  lay_results_out(checked, *plan);
  plan->allocation_plan = allocation_plan_of(call, *plan);
  plan->library_kernel = g_library != nullptr ? g_library->find(*plan) : nullptr;
  plan->cost = cost_of(call, *plan);
  plan->kind = call.op().definition.has(Traits::kFills) ? Command::kFill : Command::kLaunch;
  plan->if_unknown = choice_without_values(*plan);
  plan->asserts = target().has_device_asserts && call.op().definition.has(Traits::kAsserts);
  plan->checked = checked.is_clean() ? nullptr : std::make_unique<CheckResult>(std::move(checked));
  // The next call must warn too, or must not if PyTorch warns once.
  launch_planned(
      call, plan->has_warned ? plan_cache::adopt(std::move(plan)) : plan_cache::insert(call.key(), std::move(plan)),
      results);
}

void dispatch(const Call& call, Results& results) {
  if (PlanRef plan = call.has_key() ? plan_cache::find(call.key()) : nullptr) [[likely]] {
    if (plan->checked) [[unlikely]] {
      enforce(*plan->checked, call);
    }
    launch_planned(call, std::move(plan), results);
  } else {
    launch_unplanned(call, results);
  }
}

}  // namespace

[[gnu::flatten, gnu::noinline]] Results launch(const Operator& op, std::span<c10::IValue> arguments) {
  Results results;
  if (!ShapesOnly::active()) [[likely]] {
    dispatch(Call(op, arguments), results);
  } else if (op.returns_only_arguments()) {
    results.resize(op.returned_parameters.size());
  } else {
    throw ShapesOnly::NeedsValues();
  }
  return results;
}

void launch_in_place(const Call& call) {
  Results results;
  dispatch(call, results);
}

}  // namespace keel::ops
