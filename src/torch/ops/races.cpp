#include "ops/races.h"

#include <ATen/record_function.h>

namespace keel::ops {
namespace {

// Null where there is no data: the operator itself raises the error.
const void* address_of(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const auto* base = static_cast<const std::byte*>(impl.unsafe_storage().data());
  return base != nullptr ? base + (impl.storage_offset() * impl.itemsize()) : nullptr;
}

bool is_in_flight(const at::Tensor& tensor) {
  const c10::DispatchKeySet keys = tensor.key_set();
  return tensor.is_cpu() && keys.has(c10::DispatchKey::Dense) && tensor.has_storage() && !tensor.is_nested() &&
         !keys.has_any(c10::python_ks | c10::DispatchKeySet(c10::DispatchKey::Functionalize)) &&
         g_sanitizer->has_flights(tensor.unsafeGetTensorImpl()->unsafe_storage().data());
}

// Composite operators are seen through those that they call.
bool touches_data(const c10::OperatorHandle& handle) {
  return (handle.hasKernelForDispatchKey(c10::DispatchKey::CPU) || handle.schema().name() == "aten::copy_") &&
         !returns_view(handle.schema()) && !handle.hasTag(at::Tag::inplace_view) &&
         handle.schema().name() != "aten::is_set_to";
}

struct Admission : at::ObserverContext {};

constinit thread_local bool t_admitted = false;

// Runs before every operator while a pinned copy is in flight. Page faults alone would give neither the operator nor
// all of its bytes.
std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& function) {
  if (t_admitted) {
    return nullptr;
  }
  const Values arguments =
      function.inputs().empty() ? Values() : Values(function.inputs().data(), function.inputs().size());
  bool on_host = true;
  for_each_tensor(arguments, [&](const at::Tensor& tensor) { on_host &= tensor.is_cpu(); });
  bool in_flight = false;
  for_each_tensor(arguments, [&](const at::Tensor& tensor) { in_flight |= on_host && is_in_flight(tensor); });
  const auto name = in_flight ? function.operator_name() : std::nullopt;
  const auto handle = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!handle || !touches_data(*handle) || arguments.size() != handle->schema().arguments().size()) {
    return nullptr;
  }
  const Operator op(*handle);
  for (size_t parameter = 0; parameter < arguments.size(); ++parameter) {
    for_each_tensor(arguments[parameter], [&](const at::Tensor& tensor) {
      if (is_in_flight(tensor)) {
        g_sanitizer->admit_host(op.name, operand_of(tensor, op.writes(parameter, arguments)));
      }
    });
  }
  t_admitted = true;
  return std::make_unique<Admission>();
}

void after_operator(const at::RecordFunction& /*function*/, at::ObserverContext* admitted) {
  if (admitted != nullptr) {
    t_admitted = false;
    g_sanitizer->protect_again();
  }
}

}  // namespace

void start_sanitizer(const sanitizer::Place* (*locate)(), void (*announce)(const sanitizer::Report&)) {
  const at::CallbackHandle watcher = at::addGlobalCallback(at::RecordFunctionCallback(before_operator, after_operator)
                                                               .needsInputs(true)
                                                               .scopes({at::RecordScope::FUNCTION}));
  const auto watch_host = [watcher](bool on) { on ? at::reenableCallback(watcher) : at::disableCallback(watcher); };
  watch_host(false);
  g_sanitizer = new sanitizer::Sanitizer({.locate = locate, .announce = announce, .flights_changed = watch_host});
}

sanitizer::Operand operand_of(const at::Tensor& tensor, bool written) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  return {.bytes = tensor.is_contiguous() ? sanitizer::Footprint(address_of(tensor), tensor.nbytes())
                                          : sanitizer::Footprint(address_of(tensor), tensor.itemsize(), sizes, strides),
          .written = written};
}

void note_launch(const Call& call, Values results) {
  c10::SmallVector<sanitizer::Operand, 8> operands;
  for (const Call::Operand& operand : call.operands()) {
    if (!operand.by_value) {
      operands.push_back(operand_of(*operand.tensor, call.op().writes(operand.parameter, call.arguments())));
    }
  }
  for_each_tensor(results, [&](const at::Tensor& result) { operands.push_back(operand_of(result, true)); });
  note_accesses(call.stream(), call.op().name, operands);
}

}  // namespace keel::ops
