#include "plan/script.h"

#include <ATen/ExpandUtils.h>
#include <ATen/record_function.h>

#include "allocators/workspaces.h"
#include "plan/by_name.h"
#include "plan/plan.h"

namespace keel::ops {
namespace {

using Line = Script::Line;

ByName<std::function<void(ScriptWriter&)>>& scripts() {
  static auto* const instance = new ByName<std::function<void(ScriptWriter&)>>;
  return *instance;
}

struct Taken {
  Taken(Script& script, Line line) : script(script), index(line.index) { script.lines.push_back(line); }
  Taken(const Taken&) = delete;
  Taken& operator=(const Taken&) = delete;
  ~Taken() { script.lines.push_back({.verb = Line::kFree, .index = index}); }

  Script& script;
  const size_t index;
};

}  // namespace

ScriptWriter::ScriptWriter(const Call& call, const Plan& plan) : call_(call), plan_(plan) {}

at::Tensor ScriptWriter::operator[](std::string_view parameter) const {
  return call_[parameter].isTensor() ? call_[parameter].toTensor() : at::Tensor();
}

at::Tensor ScriptWriter::temporary(const Layout& layout, Line::Verb verb) {
  const c10::Storage storage = borrowed_storage(nullptr, layout.span);
  if (layout.span != 0) {
    auto* taken = new Taken(script_, {.verb = verb, .index = script_.temporaries++, .bytes = layout.span});
    storage.set_data_ptr_noswap(
        c10::DataPtr(taken, taken, [](void* context) { delete static_cast<Taken*>(context); }, c10::kCPU));
  }
  return layout.cpu_view(storage, 0);
}

at::Tensor ScriptWriter::empty_like(const at::Tensor& tensor, std::optional<c10::ScalarType> type) {
  return temporary(Layout(type.value_or(tensor.scalar_type()), tensor.sizes(),
                          at::infer_dense_strides(tensor.sizes(), tensor.strides())));
}

at::Tensor ScriptWriter::contiguous(const at::Tensor& tensor, at::MemoryFormat format) {
  if (!tensor.defined() || tensor.is_contiguous(format)) {
    return tensor;
  }
  const at::Tensor copy = empty(tensor.sizes(), tensor.scalar_type());
  copy.unsafeGetTensorImpl()->empty_tensor_restride(format);
  return copy;
}

at::Tensor ScriptWriter::to(const at::Tensor& tensor, c10::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : empty_like(tensor, type);
}

void ScriptWriter::result(int64_t storage_bytes) {
  if (next_result_ < plan_.outputs.size()) {
    script_.lines.push_back(
        {.verb = Line::kResult, .index = next_result_++, .bytes = static_cast<size_t>(storage_bytes)});
  }
}

void ScriptWriter::results() {
  while (next_result_ < plan_.outputs.size()) {
    result();
  }
}

const Layout& ScriptWriter::output() const {
  if (!plan_.outputs.empty()) {
    return plan_.outputs.front().layout;
  }
  return std::ranges::find_if(plan_.operands, &Plan::Operand::written)->layout;
}

std::unique_ptr<const Script> ScriptWriter::finish() && {
  results();
  const auto is_plain = [](const Line& line) { return line.verb == Line::kResult && line.bytes == 0; };
  return std::ranges::all_of(script_.lines, is_plain) ? nullptr : std::make_unique<Script>(std::move(script_));
}

void add_script(std::string_view names, const std::function<void(ScriptWriter&)>& write) {
  scripts().add(names, write);
}

std::unique_ptr<const Script> script_of(const Call& call, const Plan& plan) {
  const Operator& op = call.op();
  const auto has_elements = [](const Call::Operand& operand) { return operand.tensor->numel() != 0; };
  if (!profile().gpu || op.foreign || std::ranges::none_of(call.operands(), has_elements)) {
    return nullptr;
  }
  const auto* write = scripts().find({c10::str("aten::", op.stem()), op.handle.operator_name().overload_name},
                                     [](const auto& /*any*/) { return true; });
  if (write == nullptr) {
    return nullptr;
  }
  const c10::impl::ExcludeDispatchKeyGuard plain_views(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                       c10::python_ks);
  const at::DisableRecordFunctionGuard unobserved;
  ScriptWriter writer(call, plan);
  (*write)(writer);
  return std::move(writer).finish();
}

void play(const Script& script, const Plan& plan, Stream& stream, Outputs& outputs) {
  std::vector<c10::DataPtr> temporaries(script.temporaries);
  for (const Line& line : script.lines) {
    switch (line.verb) {
      case Line::kResult:
        outputs.push_back(plan.outputs[line.index].layout.allocate(stream, line.bytes));
        break;
      case Line::kTake:
        temporaries[line.index] = workspaces::take(stream, line.bytes);
        break;
      case Line::kEstimate:
        temporaries[line.index] = workspaces::take_estimate(stream, line.bytes);
        break;
      case Line::kFree:
        temporaries[line.index].clear();
        break;
      case Line::kWorkspace:
        workspaces::use(static_cast<workspaces::Library>(line.index), stream);
    }
  }
}

}  // namespace keel::ops
