#include "plan/operator.h"
#include "core/unsupported.h"
#include "plan/definition.h"
#include "plan/values.h"

#include <torch/csrc/utils/schema_info.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace keel::ops {
namespace {

constexpr std::string_view kOwnPrefix = "_keel::";

bool has_shape_function(const c10::OperatorHandle& handle) {
  return handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional) &&
         handle.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

bool takes_out(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
}

// Returns true if `out` takes `functional`'s arguments and then one tensor for each of its results.
bool is_out_form(const c10::FunctionSchema& out, const c10::FunctionSchema& functional) {
  const auto& inputs = functional.arguments();
  const auto same = [](const c10::Argument& a, const c10::Argument& b) {
    return !b.is_out() && *a.real_type() == *b.real_type();
  };
  return out.arguments().size() == inputs.size() + functional.returns().size() &&
         std::equal(inputs.begin(), inputs.end(), out.arguments().begin(), same) &&
         out.arguments()[inputs.size()].is_out();
}

std::optional<c10::OperatorHandle> find_twin(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  for (const auto& other : overloads_of(schema.name())) {
    if (takes_out(schema) ? has_shape_function(other) && is_out_form(schema, other.schema())
                          : has_shape_function(handle) && is_out_form(other.schema(), schema)) {
      return other;
    }
  }
  return std::nullopt;
}

c10::TypeKind kind_of(const c10::Argument& argument) {
  const auto optional = argument.type()->cast<c10::OptionalType>();
  return optional ? optional->getElementType()->kind() : argument.type()->kind();
}

bool holds_tensors(const c10::TypePtr& type) {
  return type->kind() == c10::TypeKind::TensorType || std::ranges::any_of(type->containedTypes(), holds_tensors);
}

}  // namespace

std::vector<c10::OperatorHandle> overloads_of(const std::string& name) {
  auto& dispatcher = c10::Dispatcher::singleton();
  static const auto* const overloads = [&] {
    auto* all = new std::unordered_map<std::string, std::vector<c10::OperatorHandle>>;
    for (const auto& other : dispatcher.getAllOpNames()) {
      if (auto handle = other.name.starts_with("aten::") ? dispatcher.findSchema(other) : std::nullopt) {
        (*all)[other.name].push_back(*handle);
      }
    }
    return all;
  }();
  if (const auto found = overloads->find(name); found != overloads->end()) {
    return found->second;
  }
  // Other libraries' operators come and go, so they are not in the table.
  const auto handle = dispatcher.findSchema({name, ""});
  return handle ? std::vector{*handle} : std::vector<c10::OperatorHandle>();
}

bool returns_view(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
}

bool touches_data(const c10::OperatorHandle& handle) {
  const Definition& definition = definition_of(handle.schema().name());
  return (handle.hasKernelForDispatchKey(c10::DispatchKey::CPU) || definition.has(Traits::kOverwrites)) &&
         !returns_view(handle.schema()) && !handle.hasTag(at::Tag::inplace_view) &&
         !definition.has(Traits::kTouchesNoData);
}

int returned_parameter(const c10::FunctionSchema& schema, const c10::Argument& result) {
  if (result.alias_info() == nullptr) {
    return -1;
  }
  if (!result.alias_info()->isWrite()) {
    unsupported(schema.operator_name(), " returns a view, so Keel cannot run its CPU kernel in its place. Register a ",
                "kernel for the ", target().dense, " dispatch key.");
  }
  const auto found = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && argument.alias_info()->beforeSets() == result.alias_info()->beforeSets();
  });
  return found != schema.arguments().end() ? static_cast<int>(found - schema.arguments().begin()) : -1;
}

namespace {

bool takes_tensors(const c10::Argument& argument) { return holds_tensors(argument.type()); }

}  // namespace

void Operator::choose_inference() {
  const auto& arguments = handle.schema().arguments();
  const bool in_place = name.ends_with('_') && returned_parameters == std::vector{0};
  if (name.starts_with(kOwnPrefix)) {
    inference = Inference::kOwn;
  } else if (has_shape_function(handle) && (twin || in_place)) {
    inference = Inference::kStructured;
  } else if (twin) {
    inference = Inference::kStructuredOut;
  } else if (!foreign && (pointwise || (in_place && std::ranges::count_if(arguments, takes_tensors) == 1))) {
    inference = Inference::kElementwise;
  } else if (definition.has(Traits::kPutsAtIndices)) {
    inference = Inference::kPut;
  } else if (definition.shapes != nullptr) {
    inference = Inference::kFormula;
  }
}

Operator::Operator(const c10::OperatorHandle& handle)
    : handle(handle),
      name(handle.schema().name()),
      definition(definition_of(name)),
      pointwise(handle.hasTag(at::Tag::pointwise) || definition.has(Traits::kElementwise)),
      has_out(takes_out(handle.schema())),
      foreign(!name.starts_with("aten::") && !name.starts_with(kOwnPrefix)) {
  if (!handle.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU) && !is_always_substituted(handle)) {
    unsupported(handle.operator_name(),
                " is not available: Keel runs PyTorch's CPU kernels, and this operator has none");
  }
  const c10::FunctionSchema& schema = handle.schema();
  const auto& arguments = schema.arguments();

  for (const c10::Argument& result : schema.returns()) {
    returned_parameters.push_back(returned_parameter(schema, result));
    dynamic_ |= !holds_tensors(result.type());
  }
  dynamic_ |= handle.hasTag(at::Tag::dynamic_output_shape) || handle.hasTag(at::Tag::data_dependent_output);

  twin = find_twin(handle);
  choose_inference();
  const bool has_own_shapes = inference == Inference::kStructured || inference == Inference::kStructuredOut ||
                              inference == Inference::kElementwise;
  if (pointwise || handle.hasTag(at::Tag::reduction)) {
    reach = KernelState::Reach::kPlain;
  } else if (has_own_shapes) {
    reach = KernelState::Reach::kProducts;
  }

  // Random operators check their numbers against each other, so theirs stay in the key. So do the scales of
  // resampling, which decide whether a kernel library can take the call.
  const bool frees_scalars = (has_own_shapes || definition.has(Traits::kFreeNumbers)) &&
                             !handle.hasTag(at::Tag::nondeterministic_seeded) && !stem().starts_with("upsample_");
  torch::utils::SchemaInfo info(schema);  // It knows the writes that schemas omit, such as batch norm's.
  for (size_t index = 0; index < arguments.size(); ++index) {
    const c10::Argument& argument = arguments[index];
    const c10::TypeKind kind = kind_of(argument);
    parameters.push_back({
        .written = takes_tensors(argument) &&
                   (info.is_mutable({c10::SchemaArgType::input, index}) ||
                    (definition.has(Traits::kStatistics) && argument.name().starts_with("running_"))),
        .is_out = argument.is_out(),
        .is_index_list = *argument.type() == *c10::ListType::ofOptionalTensors() && argument.name() == "indices",
        .free_scalar = frees_scalars && (kind == c10::TypeKind::NumberType || kind == c10::TypeKind::FloatType),
    });
    if (kind == c10::TypeKind::GeneratorType) {
      generator = static_cast<int>(index);
    }
    if (kind == c10::TypeKind::BoolType && argument.name() == "training" && definition.has(Traits::kStatistics)) {
      training_ = static_cast<int>(index);
    }
  }
}

bool Operator::depends_on_values(c10::ArrayRef<c10::IValue> arguments) const {
  return foreign || (definition.depends_on_values != nullptr ? definition.depends_on_values(arguments) : dynamic_);
}

Access::Mode Operator::mode_of(size_t parameter, c10::ArrayRef<c10::IValue> arguments) const {
  if (parameters[parameter].is_out || (parameters[parameter].written && definition.has(Traits::kOverwrites))) {
    return Access::kWrite;
  }
  return parameters[parameter].written && (training_ < 0 || arguments[training_].toBool()) ? Access::kUpdate
                                                                                           : Access::kRead;
}

std::string_view Operator::stem() const {
  const std::string_view whole = std::string_view(name).substr(name.find("::") + 2);
  return whole.substr(0, whole.size() - (whole.ends_with('_') ? 1 : 0));
}

const c10::IValue& Operator::argument(std::string_view parameter, c10::ArrayRef<c10::IValue> arguments) const {
  return ops::argument(handle.schema(), arguments, parameter);
}

bool Operator::returns_only_arguments() const { return std::ranges::count(returned_parameters, -1) == 0; }

}  // namespace keel::ops
