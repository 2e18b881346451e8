#include <ATen/Parallel.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/CPUAllocator.h>

#include "core/silence.h"
#include "dry_run/cpu_tensors.h"
#include "execute/allocations.h"
#include "execute/cpu_kernel.h"
#include "infer/bounds.h"
#include "infer/meta.h"
#include "observers/dry_run.h"

namespace keel::dry_run {
namespace {

using dry::Value;
using observers::DryRun;
using ops::Traits;
using ops::Values;
using torch::jit::Stack;

bool is_plain(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == c10::kStrided && tensor.has_storage();
}

// One call of a CPU kernel by the program.
class CpuCall {
 public:
  CpuCall(const ops::Operator& op, const c10::SafeKernelFunction& kernel, c10::DispatchKeySet keys, Stack arguments)
      : op_(op), kernel_(kernel), keys_(keys), arguments_(std::move(arguments)) {}

  Stack results() const {
    const Accesses accesses = this->accesses();
    const Value value = DryRun::instance().value_of(accesses);
    const bool is_real = value <= Value::kBalanced;
    if (op_.name == "aten::_local_scalar_dense" && value != Value::kReal) {
      DryRun::instance().note_read_of(value);
    }
    std::optional<Stack> results;
    const bool is_small = this->is_small(accesses);
    if (is_real ? is_small || (!makes_weights(accesses) && fits_the_budget(accesses))
                : is_small && !op_.depends_on_values(arguments_)) {
      results = run_within_limit(is_real, is_small);
    }
    const bool has_run = results.has_value();
    results = has_run ? std::move(results) : skip();
    results = results ? std::move(results) : run();
    note(results.value(), has_run && is_real ? value : Value::kGuessed);
    return std::move(results).value();
  }

 private:
  Accesses accesses() const {
    Accesses accesses;
    for (size_t parameter = 0; parameter < arguments_.size(); ++parameter) {
      ops::for_each_tensor(arguments_[parameter], [&](const at::Tensor& tensor) {
        if (is_plain(tensor)) {
          accesses.push_back(access_of(tensor, op_.mode_of(parameter, arguments_)));
        }
      });
    }
    return accesses;
  }

  // Picking a batch from a large data set costs only the batch.
  bool is_small(const Accesses& accesses) const {
    const ops::Selection& selection = op_.definition.selection;
    const bool picks = selection.offsets != nullptr && selection.role == ops::Selection::kGathers;
    return std::all_of(accesses.begin() + (picks && !accesses.empty() ? 1 : 0), accesses.end(), DryRun::is_small);
  }

  // Random numbers that replace unknown ones are a second initialisation, as a loop over the parameters makes.
  bool makes_weights(const Accesses& accesses) const {
    const auto written = std::ranges::find_if(accesses, &Access::writes);
    if (written == accesses.end() || written->elements != Access::kRealNumbers) {
      return false;
    }
    const bool is_random = op_.generator >= 0;
    if (is_random && DryRun::instance().knowledge.worst(written->bytes) != Value::kReal) {
      return true;
    }
    const bool fills = op_.definition.has(Traits::kFills) || op_.name == "aten::copy_";
    return (is_random || fills) && g_makes_weights != nullptr && g_makes_weights(is_random);
  }

  static bool fits_the_budget(const Accesses& accesses) {
    return std::ranges::all_of(accesses, [](const Access& access) {
      return !access.writes() || DryRun::is_small(access) ||
             DryRun::instance().knowledge.touch_on_host(access.bytes, DryRun::kHostBudget);
    });
  }

  Stack run() const {
    Stack stack = arguments_;
    kernel_.callBoxed(op_.handle, keys_, &stack);
    return stack;
  }

  // Returns nothing if a result is too large, or if the kernel refuses the zeros that stand for unknown values.
  std::optional<Stack> run_within_limit(bool is_real, bool is_small) const {
    try {
      const ops::Allocations limited(ops::Allocations::Temporaries::kFromMalloc,
                                     is_real ? DryRun::kHostBudget : DryRun::kSmallIntegerBytes);
      const Budgeted budgeted(is_small ? DryRun::kSmallIntegerBytes : 0);
      return run();
    } catch (const ops::Allocations::TooLarge&) {
      return std::nullopt;
    } catch (const c10::Error&) {
      if (is_real) {
        throw;
      }
      return std::nullopt;
    }
  }

  // Returns nothing if only the kernel can tell the results, or the error.
  std::optional<Stack> skip() const {
    const auto count = [](const at::Tensor& mask) {
      const bool is_real = state_of(Accesses{access_of(mask, Access::kRead)}) == Observer::Data::kReal;
      return is_real ? std::optional(mask.count_nonzero().item<int64_t>()) : std::nullopt;
    };
    std::optional<Stack> results = ops::largest_results(op_.handle, arguments_, count);
    if (!results && op_.returns_only_arguments() && !op_.has_out) {
      results.emplace(op_.returned_parameters.size());
    }
    results = results ? std::move(results) : ops::results_by_meta(op_.handle, arguments_);
    for (size_t index = 0; results && index < results->size(); ++index) {
      c10::IValue& result = (*results)[index];
      const int parameter = op_.returned_parameters[index];
      if (parameter >= 0 && op_.parameters[parameter].is_out && result.isTensor()) {
        resize(arguments_[parameter].toTensor(), result.toTensor());
      }
      result = parameter >= 0
                   ? arguments_[parameter]
                   : ops::map_tensors(result, [this](const at::Tensor& shape) { return stand_in_for(shape); });
    }
    return results;
  }

  // A kernel that met the limit may have left it with its sizes and without its storage.
  static void resize(const at::Tensor& out, const at::Tensor& shape) {
    const ops::KernelScope scope;
    out.resize_(out.sizes() == shape.sizes() && out.storage().nbytes() >= ops::span_of(out) ? out.sizes() : 0);
    out.resize_(shape.sizes());
  }

  // A large stand-in holds zeros already.
  at::Tensor stand_in_for(const at::Tensor& shape) const {
    const ops::KernelScope scope;
    const at::Tensor tensor = at::empty_strided(shape.sizes(), shape.strides(), shape.scalar_type());
    if (const size_t bytes = tensor.storage().nbytes(); bytes != 0 && bytes <= DryRun::kSmallBytes) {
      std::memset(tensor.storage().mutable_data(), op_.definition.has(Traits::kTrueIfUnknown) ? 1 : 0, bytes);
    }
    return tensor;
  }

  void note(Values results, Value value) const {
    for (const Access& access : accesses()) {
      if (access.writes() && !DryRun::instance().knowledge.set_on_host(access.bytes, value)) {
        DryRun::instance().note_doubt();
      }
    }
    ops::for_each_tensor(results, [&](const at::Tensor& result) {
      if (is_plain(result) && value != Value::kReal) {
        DryRun::instance().knowledge.set_on_host(access_of(result, Access::kWrite).bytes, value);
      }
    });
  }

  const ops::Operator& op_;
  const c10::SafeKernelFunction& kernel_;
  const c10::DispatchKeySet keys_;
  const Stack arguments_;
};

class Interceptor final : public c10::OperatorKernel {
 public:
  explicit Interceptor(const c10::OperatorHandle& handle)
      : kernel_(handle.getComputedKernelForDispatchKey(c10::DispatchKey::CPU)) {}

  // What a kernel calls is its own affair, on whichever thread.
  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) {
    if (ops::InsideKernel::active() || at::in_parallel_region()) {
      kernel_.callBoxed(handle, keys, stack);
      return;
    }
    std::call_once(described_, [&] { op_.emplace(handle); });
    const ops::InsideKernel inside;
    Stack results =
        CpuCall(op_.value(), kernel_, keys, torch::jit::pop(*stack, op_.value().parameters.size())).results();
    std::ranges::move(results, std::back_inserter(*stack));
  }

 private:
  const c10::SafeKernelFunction kernel_;
  std::once_flag described_;
  std::optional<ops::Operator> op_;
};

}  // namespace

void skip_large_operators() {
  const Silence silence;  // PyTorch warns of a kernel that hides another.
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (handle && (ops::touches_data(*handle) || ops::runs_whole(*handle)) &&
        !ops::definition_of(name.name).has(Traits::kMakesCompound)) {
      new auto(
          dispatcher.registerImpl(name, c10::DispatchKey::CPU,
                                  c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Interceptor>(*handle)),
                                  std::nullopt, nullptr, "Keel's dry run"));
    }
  }
}

}  // namespace keel::dry_run
