#include "targets/npu/types.h"

#include <torch/csrc/autograd/function.h>

#include "core/library.h"
#include "core/refusal.h"
#include "plan/call.h"
#include "runtime/text.h"

namespace keel::npu {
namespace {

using c10::DispatchKey;

// A rule's flags are these and its families.
constexpr unsigned kHasCompiledForm = 8;
constexpr unsigned kEightDimensions = 16;

struct Rule {
  constexpr Rule(const char* op, const char* parameters, const char* function, const char* types, unsigned flags)
      : op(op), parameters(parameters), function(function), types(types), flags(flags) {}

  std::string_view op;
  std::string_view parameters;  // If there are several, the types are refused only when all of them have the same.
  std::string_view function;    // This one of CANN's refuses. It is empty if torch_npu itself does.
  std::string_view types;
  unsigned flags;
};

constexpr auto kRules = std::to_array<Rule>({
#include "targets/npu/tables/types.inc"
});

constexpr std::array<std::pair<c10::ScalarType, std::string_view>, 13> kCannTypes{{
    {c10::kFloat, "DT_FLOAT"},
    {c10::kHalf, "DT_FLOAT16"},
    {c10::kBFloat16, "DT_BFLOAT16"},
    {c10::kDouble, "DT_DOUBLE"},
    {c10::kChar, "DT_INT8"},
    {c10::kByte, "DT_UINT8"},
    {c10::kShort, "DT_INT16"},
    {c10::kInt, "DT_INT32"},
    {c10::kLong, "DT_INT64"},
    {c10::kBool, "DT_BOOL"},
    {c10::kComplexHalf, "DT_COMPLEX32"},
    {c10::kComplexFloat, "DT_COMPLEX64"},
    {c10::kComplexDouble, "DT_COMPLEX128"},
}};
constexpr int64_t kMostCannDimensions = 8;

Family g_family = k910B;
std::atomic<bool> g_jit_compile{false};

// A rule as it holds for this chip.
struct TypeRule {
  bool refuses(c10::ScalarType type) const { return std::ranges::count(types, type) != 0; }

  const Rule* row;
  std::vector<size_t> parameters;
  std::vector<c10::ScalarType> types;
};

using TypeRules = std::vector<TypeRule>;

std::unordered_map<c10::OperatorName, TypeRules>& rules_by_operator() {
  static auto* const instance = new std::unordered_map<c10::OperatorName, TypeRules>;
  return *instance;
}

void add_rule(const Rule& row) {
  const size_t dot = std::min(row.op.find('.'), row.op.size());
  const c10::OperatorName name(concat("aten::", row.op.substr(0, dot)),
                               std::string(row.op.substr(std::min(dot + 1, row.op.size()))));
  // One table serves all of PyTorch's releases.
  const auto handle = c10::Dispatcher::singleton().findSchema(name);
  if (!handle) {
    return;
  }
  TypeRules& rules = rules_by_operator()[name];
  if ((row.flags & g_family) == 0) {
    return;
  }
  TypeRule rule{.row = &row, .parameters = {}, .types = {}};
  for (const std::string_view parameter : split(row.parameters, ' ')) {
    const std::optional<int> index = handle->schema().argumentIndexWithName(parameter);
    TORCH_CHECK(index, "Keel's rule for ", name, " names the parameter ", parameter, ", which it does not have");
    rule.parameters.push_back(*index);
  }
  const std::vector<std::string_view> refused = split(row.types, ' ');
  for (const auto& [type, cann_name] : kCannTypes) {
    if (std::ranges::count(refused, c10::toString(type)) != 0) {
      rule.types.push_back(type);
    }
  }
  rules.push_back(std::move(rule));
}

[[noreturn]] void raise_from_cann(const Rule& row, const std::string& cause) {
  std::rethrow_exception(
      refusal("call ", row.function, " failed, error code is 161002\nAclNN_Parameter_Error(EZ1001): ", cause));
}

[[noreturn]] void refuse_type(const TypeRule& rule, std::string_view parameter, c10::ScalarType type) {
  TORCH_CHECK(!rule.row->function.empty(), rule.row->op, ": the NPU does not support ", type, " for ", parameter);
  std::string taken;
  for (const auto& [other, name] : kCannTypes) {
    taken += rule.refuses(other) ? "" : concat(name, ",");
  }
  const auto* const own = std::ranges::find(kCannTypes, type, [](const auto& entry) { return entry.first; });
  raise_from_cann(*rule.row, concat("Tensor ", parameter, " not implemented for ", own->second,
                                    ", should be in dtype support list [", taken, "]."));
}

// op-plugin has a kernel for this derivative, where PyTorch's formula goes through float64.
bool is_in_replaced_derivative() {
  const auto node = torch::autograd::get_current_node();
  return node && node->name() == "RenormBackward0";
}

// The rules were derived for tensors on the device that have a dimension, in calls with no empty tensor.
void check_rules(const TypeRules& rules, const c10::FunctionSchema& schema, ops::Values arguments) {
  for (const TypeRule& rule : rules) {
    const auto tensor_at = [&](size_t parameter) -> const at::Tensor* {
      const at::Tensor* tensor =
          ops::is_defined_tensor(arguments[parameter]) ? &arguments[parameter].toTensor() : nullptr;
      return tensor != nullptr && target().owns(tensor->device()) && tensor->dim() != 0 ? tensor : nullptr;
    };
    const at::Tensor* first = tensor_at(rule.parameters[0]);
    if (first == nullptr) {
      continue;
    }
    const c10::ScalarType type = first->scalar_type();
    const bool has_bad_type = rule.refuses(type) && std::ranges::all_of(rule.parameters, [&](size_t other) {
                                return tensor_at(other) != nullptr && tensor_at(other)->scalar_type() == type;
                              });
    const bool is_too_deep = (rule.row->flags & kEightDimensions) != 0 && first->dim() > kMostCannDimensions;
    if (!has_bad_type && !is_too_deep) {
      continue;
    }
    // No compiled form gives a 310P bfloat16, which its hardware lacks.
    const bool is_compiled = g_jit_compile && (rule.row->flags & kHasCompiledForm) != 0 &&
                             (g_family != k310P || type != c10::kBFloat16 || !has_bad_type);
    const auto is_empty = [&](size_t index) {
      return ops::is_defined_tensor(arguments[index]) && !schema.arguments()[index].is_out() &&
             arguments[index].toTensor().sym_numel().maybe_as_int() == 0;
    };
    if (is_compiled || is_in_replaced_derivative() ||
        std::ranges::any_of(std::views::iota(size_t{0}, arguments.size()), is_empty)) {
      continue;
    }
    const std::string& parameter = schema.arguments()[rule.parameters[0]].name();
    if (has_bad_type) {
      refuse_type(rule, parameter, type);
    }
    raise_from_cann(*rule.row, concat("The ", parameter, " tensor cannot be larger than 8 dimensions."));
  }
}

// A structured operator that has only its `out` form on the chip goes through that.
void check_launch(const ops::Call& call, ops::CheckResult& /*result*/) {
  auto found = rules_by_operator().find(call.op().handle.operator_name());
  if (found == rules_by_operator().end() && call.op().twin && !call.op().has_out) {
    found = rules_by_operator().find(call.op().twin.value().operator_name());
  }
  if (found != rules_by_operator().end()) {
    check_rules(found->second, call.op().handle.schema(), call.arguments());
  }
}

// Runs an operator that is one kernel on the chip and a composite in PyTorch. Its own rules apply, and not its parts'.
class AsOneKernel final : public c10::OperatorKernel {
 public:
  AsOneKernel(const TypeRules& rules, DispatchKey composite) : rules_(rules), composite_(composite) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) const {
    if (!ChecksSuspended::active()) {
      check_rules(rules_, handle.schema(), torch::jit::last(*stack, handle.schema().arguments().size()));
    }
    const ChecksSuspended inside;
    handle.callBoxedForDispatchKey(composite_, *stack);
  }

 private:
  const TypeRules& rules_;
  const DispatchKey composite_;
};

void wrap_composites() {
  using enum DispatchKey;
  auto& dense = new_library("aten", target().dense);
  auto& autograd = new_library("aten", AutogradPrivateUse1);
  for (const auto& [name, rules] : rules_by_operator()) {
    const c10::OperatorHandle handle = c10::Dispatcher::singleton().findSchema(name).value();
    for (const DispatchKey key :
         {CompositeExplicitAutogradNonFunctional, CompositeExplicitAutograd, CompositeImplicitAutograd}) {
      if (handle.hasKernelForDispatchKey(target().dense) || !handle.hasKernelForDispatchKey(key)) {
        continue;
      }
      const auto make = [&] {
        return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AsOneKernel>(rules, key));
      };
      dense.impl(c10::toString(name).c_str(), make());
      // Autograd follows the parts of such a composite. A kernel library may have taken that place.
      if (key == CompositeImplicitAutograd && !handle.hasKernelForDispatchKey(AutogradPrivateUse1)) {
        autograd.impl(c10::toString(name).c_str(), make());
      }
    }
  }
}

}  // namespace

// torch_npu compiles by default on the chips before the 910B.
void choose_family(Family family) {
  g_family = family;
  g_jit_compile = family == k310P;
}

void set_jit_compile(bool is_on) { g_jit_compile = is_on; }

bool is_jit_compile_on() { return g_jit_compile; }

void add_type_checks() {
  std::ranges::for_each(kRules, add_rule);
  ops::add_general_check(check_launch);
  wrap_composites();
}

}  // namespace keel::npu
