#include "plan/definition.h"

#include <deque>
#include <unordered_map>

#include "core/library.h"
#include "plan/call.h"
#include "runtime/text.h"

namespace keel::ops {
namespace {

struct Definitions {
  std::deque<Definition> all;
  std::unordered_map<std::string, const Definition*> by_name;
  std::vector<Check> general_checks;
  std::vector<std::pair<c10::OperatorName, torch::CppFunction (*)()>> kernels;
};

Definitions& definitions() {
  static auto* const instance = new Definitions;
  return *instance;
}

std::string_view overload_of(const c10::OperatorHandle& handle) {
  const std::string& overload = handle.operator_name().overload_name;
  return overload.empty() ? std::string_view("default") : overload;
}

}  // namespace

const Definition& definition_of(const std::string& name) {
  static const auto* const none = new Definition;
  const auto found = definitions().by_name.find(name);
  return found != definitions().by_name.end() ? *found->second : *none;
}

bool is_among_overloads(const c10::OperatorHandle& handle, std::string_view overloads) {
  return overloads.empty() || std::ranges::count(split(overloads, ' '), overload_of(handle)) != 0;
}

const Substitute* find_substitute(const c10::OperatorHandle& handle, Values arguments) {
  return find_part(definition_of(handle.schema().name()).substitutes, handle,
                   [&](const Substitute& each) { return each.applies == nullptr || each.applies(arguments); });
}

bool is_always_substituted(const c10::OperatorHandle& handle) {
  return find_part(definition_of(handle.schema().name()).substitutes, handle,
                   [](const Substitute& each) { return each.applies == nullptr; }) != nullptr;
}

bool runs_whole(const c10::OperatorHandle& handle) {
  return definition_of(handle.schema().name()).has(Traits::kRunsWhole) &&
         !handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

void add_general_check(Check check) { definitions().general_checks.push_back(std::move(check)); }

CheckResult run_checks(const Call& call) {
  CheckResult result;
  try {
    if (call.op().name.starts_with("aten::")) {
      std::ranges::for_each(definitions().general_checks, [&](const Check& check) { check(call, result); });
    }
    for (const auto& [overloads, check] : call.op().definition.checks) {
      if (is_among_overloads(call.op().handle, overloads)) {
        check(call, result);
      }
    }
  } catch (const c10::Error&) {
    result.refusal = std::current_exception();
  }
  return result;
}

void register_own_kernels() {
  std::map<std::string, torch::Library*> libraries;
  for (const auto& [name, make] : definitions().kernels) {
    const std::string space(name.getNamespace().value());
    torch::Library*& library = libraries[space];
    library = library != nullptr ? library : &new_library(space.c_str(), target().dense);
    library->impl(c10::toString(name).c_str(), make());
  }
}

Define::Define(std::string_view names, bool exists) : definition_(definitions().all.emplace_back()) {
  for (const std::string_view each : exists ? split(names, ' ') : std::vector<std::string_view>()) {
    const std::string& name =
        names_.emplace_back(concat(each.find("::") == std::string_view::npos ? "aten::" : "", each));
    TORCH_CHECK(!overloads_of(name).empty(), "Keel defines ", name, ", which this PyTorch does not have");
    TORCH_CHECK(definitions().by_name.emplace(name, &definition_).second, "Keel defines ", name, " twice");
  }
}

Define& Define::traits(uint32_t flags) {
  definition_.traits |= is_for_this_target_ ? flags : 0;
  return *this;
}

Define& Define::depends_on_values(bool (*depends)(Values)) {
  definition_.depends_on_values = depends;
  return *this;
}

Define& Define::shapes(formulas::Formula formula) {
  definition_.shapes = formula;
  return *this;
}

Define& Define::bound(Definition::Bound bound, std::string_view overloads) {
  return add(definition_.bounds, overloads, bound);
}

Define& Define::selects(Selection::Role role, decltype(Selection::offsets) offsets) {
  definition_.selection = {.role = role, .offsets = offsets};
  return *this;
}

Define& Define::unread(std::string_view parameter) {
  for (const std::string& name : names_) {
    TORCH_CHECK(overloads_of(name).front().schema().argumentIndexWithName(parameter), "Keel's definition of ", name,
                " names the parameter ", parameter, ", which it does not have");
  }
  definition_.unread = parameter;
  return *this;
}

Define& Define::on(Target::Id id) {
  is_for_this_target_ = id == target().id;
  return *this;
}

Define& Define::on_chips() {
  is_for_this_target_ = target().is_a_chip;
  return *this;
}

Define& Define::check(std::function<void(const Call&)> check, std::string_view overloads) {
  return add<Check>(definition_.checks, overloads,
                    [check = std::move(check)](const Call& call, CheckResult& /*result*/) { check(call); });
}

Define& Define::nondeterministic(const char* kernel, Applies applies, std::string_view overloads) {
  return add<Check>(definition_.checks, overloads, [=](const Call& call, CheckResult& result) {
    if (call.state().deterministic && (applies == nullptr || applies(call))) {
      result.nondeterministic = kernel;
    }
  });
}

Define& Define::lays_images_out(c10::MemoryFormat (*format_of)(const Call&)) {
  return add<Check>(definition_.checks, {},
                    [=](const Call& call, CheckResult& result) { result.image_format = format_of(call); });
}

Define& Define::waits(CheckResult::Wait when, Applies applies, std::string_view overloads) {
  return add<Check>(definition_.checks, overloads, [=](const Call& call, CheckResult& result) {
    if (call.operands()[0].tensor->numel() != 0 && (applies == nullptr || applies(call))) {
      result.wait = when;
    }
  });
}

Define& Define::temporaries(std::function<void(AllocationPlanner&)> allocate, std::string_view overloads) {
  return add(definition_.temporaries, overloads, std::move(allocate));
}

Define& Define::cost(void (*add_kernels)(CostPlanner&), std::string_view overloads) {
  return add(definition_.costs, overloads, add_kernels);
}

Define& Define::rounds(Rounding rounding, std::string_view overloads) {
  return add(definition_.roundings, overloads, rounding);
}

Define& Define::draws(uint64_t (*words)(const Call&), std::string_view overloads) {
  return add(definition_.draws, overloads, words);
}

std::vector<c10::OperatorHandle> Define::find(std::string_view overloads) const {
  std::vector<c10::OperatorHandle> found;
  if (names_.empty() || overloads.empty()) {
    return found;
  }
  for (const std::string_view overload : split(overloads, ' ')) {
    const size_t before = found.size();
    for (const std::string& name : names_) {
      std::ranges::copy_if(overloads_of(name), std::back_inserter(found),
                           [&](const c10::OperatorHandle& handle) { return overload_of(handle) == overload; });
    }
    TORCH_CHECK(found.size() != before, "Keel's definition of ", names_.front(), " names the overload ", overload,
                ", which this PyTorch does not have");
  }
  return found;
}

template <class Part>
Define& Define::add(Definition::ByOverload<Part>& parts, std::string_view overloads, Part part) {
  find(overloads);
  if (is_for_this_target_) {
    parts.emplace_back(overloads, std::move(part));
  }
  return *this;
}

Define& Define::add_substitute(Substitute substitute, std::string_view overloads) {
  return add(definition_.substitutes, overloads, std::move(substitute));
}

Define& Define::add_kernel(torch::CppFunction (*make)(), std::string_view overloads) {
  for (const c10::OperatorHandle& handle : find(overloads)) {
    if (is_for_this_target_) {
      definitions().kernels.emplace_back(handle.operator_name(), make);
    }
  }
  return *this;
}

}  // namespace keel::ops
