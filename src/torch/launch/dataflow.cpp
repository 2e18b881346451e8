#include "launch/dataflow.h"

#include <ATen/ops/zeros.h>

#include "core/silence.h"
#include "execute/cpu_kernel.h"
#include "launch/shadows.h"
#include "sanitizer/limits.h"

namespace keel::ops {
namespace {

using sanitizer::Allocation;
using sanitizer::PlainDataflow;
using sanitizer::Unwritten;

bool has_nan(const at::Tensor& shadow) { return shadow.isnan().any().item<bool>(); }

at::Tensor written_shadow(c10::IntArrayRef sizes = {}) { return at::zeros(sizes, c10::kFloat); }

const std::string& name_of(const Operator& op, int parameter) {
  return op.handle.schema().arguments()[parameter].name();
}

// A scatter may use a corner of its source, and an assignment broadcasts it.
at::Tensor fitted(at::Tensor source, c10::IntArrayRef sizes) {
  if (source.numel() == c10::multiply_integers(sizes)) {
    return source.reshape(sizes);
  }
  while (source.dim() > std::ssize(sizes)) {
    source = source[0];
  }
  for (int64_t dim = -source.dim(); dim < 0; ++dim) {
    source = source.slice(dim, 0, sizes[sizes.size() + dim]);
  }
  return source.expand(sizes);
}

// An operator that moves or selects elements. An indexed one's definition says which. Any other runs its CPU kernel on
// the shadows of its operands.
class Move final : public sanitizer::Dataflow {
 public:
  explicit Move(const Record& record) : op_(record.plan().op), arguments_(record.plan().arguments) {
    static constexpr std::array<std::string_view, 6> kSelectors{"index", "indices",   "offsets",
                                                                "mask",  "condition", "target"};
    const Accesses accesses = record.accesses();
    const Access* next = accesses.begin();
    Record::Reader reader = record.arguments();
    for (const Plan::Operand& each : record.plan().operands) {
      Operand& operand = operands_.emplace_back(
          Operand{.layout = each.layout,
                  .access = each.by_value ? Access{.bytes = {nullptr, 0}, .mode = Access::kRead} : *next++,
                  .is_selector = std::ranges::count(kSelectors, name_of(op_, each.parameter)) != 0});
      const void* value = each.by_value ? reader.read_value() : reader.read<const void*>();
      if (each.by_value && operand.is_selector) {
        operand.read_values(value);
      }
    }
    for (const Plan::Output& output : record.plan().outputs) {
      results_.push_back({.layout = output.layout, .access = *next++});
    }
    std::ranges::copy_if(operands_, std::back_inserter(results_),
                         [](const auto& each) { return each.access.writes(); });
  }

  bool has_selectors() const override { return std::ranges::any_of(operands_, &Operand::is_selector); }

  void read_selectors() override {
    for (Operand& operand : operands_) {
      if (operand.is_selector && !operand.values.defined()) {
        operand.read_values(operand.access.address());
      }
    }
  }

  std::vector<Allocation> apply(Unwritten& state, size_t most_elements) const override {
    Pass pass{.state = state, .most_elements = most_elements};
    std::optional<Allocation> moved;
    for (const Operand& operand : operands_) {
      if (const auto origin = operand.access.reads() ? state.find(operand.access.bytes) : std::nullopt) {
        // A reduction selects only from its first operand.
        const bool is_used = operand.is_selector ||
                             (op_.definition.selection.role == Selection::kReduces && &operand != operands_.data());
        is_used ? pass.faults.push_back(*origin) : void(moved = origin);
      }
    }
    if (!moved || results_.empty() || results_[0].access.side == Access::kHost || !follow(pass, *moved)) {
      std::ranges::for_each(results_, [&](const Operand& result) { state.remove(result.access.bytes); });
    }
    return pass.faults;
  }

 private:
  struct Operand {
    void read_values(const void* address) {
      const KernelScope scope;
      values = layout.cpu_view(const_cast<void*>(address)).clone();
    }

    Layout layout;
    Access access;
    bool is_selector = false;
    at::Tensor values = {};
  };

  struct Pass {
    ShadowedElements elements_of(const Operand& operand, const at::Tensor& offsets = {}) const {
      return {operand.layout, operand.access.bytes, most_elements, offsets};
    }

    at::Tensor shadow_of(const Operand& operand) const {
      const bool has_unwritten = operand.access.reads() && state.find(operand.access.bytes);
      return has_unwritten ? elements_of(operand).read(state) : written_shadow().expand(operand.layout.sizes);
    }

    Unwritten& state;
    size_t most_elements;
    Allocation origin{};
    std::vector<Allocation> faults = {};  // NOLINT(readability-redundant-member-init): an initializer leaves it out.
  };

  // Returns false if the results are to count as written.
  bool follow(Pass& pass, const Allocation& origin) const try {
    const KernelScope scope;
    const Silence silence;
    const Selection& selection = op_.definition.selection;
    pass.origin = origin;
    if (op_.definition.has(Traits::kOverwrites)) {
      copy(pass, operands_[0], operands_[1]);
    } else if (selection.offsets != nullptr && selection.role == Selection::kGathers &&
               pass.state.covers(operands_[0].access.bytes)) {
      pass.state.add(results_[0].access.bytes, origin);
    } else if (std::ranges::any_of(operands_, [](auto& each) { return each.is_selector && !each.values.defined(); })) {
      sanitizer::note_limit(
          "reads of unwritten memory that was moved by indices or masks whose values Keel cannot read");
      return false;
    } else if (selection.offsets != nullptr) {
      return follow_selection(pass, selection);
    } else {
      run_on_shadows(pass);
    }
    return true;
  } catch (const ShadowedElements::TooCostly&) {
    sanitizer::note_limit(
        "reads of unwritten memory that one operator moved among over 67 million elements, or 4 "
        "million in a dry run, or out of an overlapping view");
    return false;
  } catch (const std::exception&) {
    return false;  // An index is bad, which the real kernel reports.
  }

  // The first three ways need no shadow, so their size does not matter.
  static void copy(Pass& pass, const Operand& to, const Operand& from) {
    if (!pass.state.find(from.access.bytes)) {
      pass.state.remove(to.access.bytes);
    } else if (to.layout.dense && to.layout.span == from.layout.span && to.layout.sizes == from.layout.sizes &&
               to.layout.strides == from.layout.strides) {
      pass.state.copy(to.access.bytes.begin(), from.access.bytes.begin(), to.layout.span);
    } else if (pass.state.covers(from.access.bytes)) {
      pass.state.add(to.access.bytes, pass.origin);
    } else {
      pass.elements_of(to).write(pass.state, pass.shadow_of(from), pass.origin);
    }
  }

  torch::jit::Stack arguments_with(c10::function_ref<at::Tensor(const Operand&)> stand_in) const {
    const Operand* next = operands_.data();
    return map_all_tensors(arguments_, [&](const at::Tensor& /*placeholder*/) {
      const Operand& operand = *next++;
      return operand.is_selector ? operand.values : stand_in(operand);
    });
  }

  void run_on_shadows(Pass& pass) const {
    const ShadowedElements result = pass.elements_of(results_[0]);
    torch::jit::Stack stack = arguments_with([&](const Operand& operand) {
      return operand.access.writes() ? pass.shadow_of(operand).clone() : pass.shadow_of(operand);
    });
    for (size_t parameter = 0; parameter < stack.size(); ++parameter) {
      if (op_.handle.schema().arguments()[parameter].type()->kind() == c10::TypeKind::NumberType) {
        stack[parameter] = 0.0;
      }
    }
    (CpuKernel(op_.handle))(stack);
    result.write(pass.state, stack[0].toTensor(), pass.origin);
  }

  bool follow_selection(Pass& pass, const Selection& selection) const {
    const torch::jit::Stack stack = arguments_with([](const Operand& /*operand*/) { return at::Tensor(); });
    const NamedArguments arguments{.op = op_, .values = stack};
    const Operand& first = operands_[0];
    const Operand& result = results_[0];
    if (selection.role == Selection::kGathers || selection.role == Selection::kReduces) {
      const at::Tensor selected = pass.elements_of(first, selection.offsets(first.layout, arguments)).read(pass.state);
      if (selection.role == Selection::kGathers) {
        pass.elements_of(result).write(pass.state, selected.reshape(result.layout.sizes), pass.origin);
      } else if (has_nan(selected)) {
        pass.faults.push_back(pass.origin);
      }
      return selection.role == Selection::kGathers;
    }
    const auto is_source = [](const Operand& each) { return !each.is_selector && !each.access.writes(); };
    const auto source = std::find_if(operands_.begin() + 1, operands_.end(), is_source);
    const ShadowedElements selected = pass.elements_of(result, selection.offsets(result.layout, arguments));
    const at::Tensor values =
        fitted(source != operands_.end() ? pass.shadow_of(*source) : written_shadow(), selected.sizes());
    if (result.access.bytes != first.access.bytes) {
      copy(pass, result, first);
    }
    const bool accumulates = selection.role == Selection::kAccumulates || arguments["reduce"].isString() ||
                             (arguments["accumulate"].isBool() && arguments["accumulate"].toBool());
    const bool includes_self = arguments["include_self"].isNone() || arguments["include_self"].toBool();
    if (accumulates && (has_nan(values) || (includes_self && has_nan(selected.read(pass.state))))) {
      pass.faults.push_back(pass.origin);
    }
    selected.write(pass.state, accumulates ? written_shadow() : values, pass.origin);
    return true;
  }

  const Operator& op_;
  const torch::jit::Stack arguments_;
  std::vector<Operand> operands_;
  std::vector<Operand> results_;  // New ones come before the operands that are written.
};

// A call of attention that has lengths covers only some sequences of its operands.
bool has_lengths(const Plan& plan) {
  return std::ranges::any_of(std::array{"query_starts", "key_lengths", "block_table"}, [&](const char* name) {
    return is_defined_tensor(plan.op.argument(name, plan.arguments));
  });
}

bool has_zero_beta(const Record& record) {
  const c10::FunctionSchema& schema = record.plan().op.handle.schema();
  const auto beta = schema.argumentIndexWithName("beta");
  return beta && schema.argumentIndexWithName("alpha") && record.number(*beta).toScalar().equal(0);
}

}  // namespace

std::shared_ptr<sanitizer::Dataflow> dataflow_of(const Record& record) {
  const Plan& plan = record.plan();
  const Definition& definition = plan.op.definition;
  if (definition.has(Traits::kMoves) || definition.selection.offsets != nullptr) {
    return std::make_shared<Move>(record);
  }
  Accesses accesses = record.accesses();
  Access* next = accesses.begin();
  for (const Plan::Operand& operand : plan.operands) {
    Access* access = operand.by_value ? nullptr : next++;
    // Another library's kernel may write to more than its schema says.
    if (access != nullptr && (plan.op.foreign || name_of(plan.op, operand.parameter) == definition.unread ||
                              (operand.parameter == 0 && has_zero_beta(record)))) {
      access->bytes = access->writes() || plan.op.foreign ? access->bytes : Footprint(nullptr, 0);
      access->mode = Access::kWrite;
    }
  }
  const bool reads_part = definition.has(Traits::kReadsPart) || has_lengths(plan);
  return std::make_shared<PlainDataflow>(accesses, reads_part ? PlainDataflow::kAreUnknown : PlainDataflow::kAreUsed);
}

}  // namespace keel::ops
