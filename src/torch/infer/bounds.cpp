#include "infer/bounds.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#include "core/dry_run.h"
#include "execute/cpu_kernel.h"
#include "infer/meta.h"
#include "plan/by_name.h"

namespace keel::ops {
namespace {

using torch::jit::Stack;

class Bounds {
 public:
  Bounds(const c10::OperatorHandle& handle, Values arguments, CountTrue count)
      : handle_(handle), arguments_(arguments), first_(arguments[0].toTensor()), count_(count) {}

  std::optional<Stack> nonzero() const {
    const int64_t found = count_or_all(first_);
    return Stack{at::Tensor(
        at::detail::empty_strided_meta({found, first_.dim()}, {1, std::max<int64_t>(found, 1)}, c10::kLong))};
  }

  std::optional<Stack> masked_select() const {
    const at::Tensor& mask = arguments_[1].toTensor();
    const int64_t elements = c10::multiply_integers(at::infer_size_dimvector(first_.sizes(), mask.sizes()));
    return Stack{shaped({count_or_all(mask) * (elements / std::max<int64_t>(mask.numel(), 1))}, first_.scalar_type())};
  }

  // A mask stands for a list of indices in each of its dimensions.
  std::optional<Stack> index() const {
    const c10::List<std::optional<at::Tensor>> indices;
    for (const c10::IValue& index : arguments_[1].toListRef()) {
      const at::Tensor given = is_defined_tensor(index) ? index.toTensor() : at::Tensor();
      if (!given.defined() || !is_mask(given)) {
        indices.push_back(given.defined() ? std::optional(given) : std::nullopt);
        continue;
      }
      const int64_t dim = std::ssize(indices);
      TORCH_CHECK_INDEX(dim + given.dim() <= first_.dim() && first_.sizes().slice(dim, given.dim()) == given.sizes(),
                        "The shape of the mask ", given.sizes(), " does not match the shape of the indexed tensor ",
                        first_.sizes(), " at index ", dim);
      const at::Tensor places = shaped({count_or_all(given)}, c10::kLong);
      for (int64_t each = 0; each < given.dim(); ++each) {
        indices.push_back(places);
      }
    }
    return results_by_meta(handle_, {first_, indices});
  }

  std::optional<Stack> unique() const {
    const c10::IValue dim = argument("dim");
    const bool has_dim = dim.isInt();
    const int64_t most = doubted(has_dim ? first_.size(dim.toInt()) : first_.numel());
    const auto if_asked = [&](const char* name, c10::IntArrayRef sizes) {
      return shaped(argument(name).isBool() && argument(name).toBool() ? sizes : c10::IntArrayRef{0}, c10::kLong);
    };
    Stack results{shaped(has_dim ? first_.sizes() : c10::IntArrayRef(most), first_.scalar_type()),
                  if_asked("return_inverse", has_dim ? c10::IntArrayRef(most) : first_.sizes()),
                  if_asked("return_counts", most)};
    results.resize(handle_.schema().returns().size());
    return results;
  }

  // These two have no bound. Each number is taken to be zero here, and one there.
  std::optional<Stack> bincount() const {
    const c10::IValue weights = argument("weights");
    const bool has_floats = is_defined_tensor(weights) && weights.toTensor().scalar_type() == c10::kFloat;
    const c10::ScalarType wide = is_defined_tensor(weights) ? c10::kDouble : c10::kLong;
    const int64_t bins = argument("minlength").toInt();
    return Stack{shaped({bins > 0 ? bins : doubted(1)}, has_floats ? c10::kFloat : wide)};
  }

  std::optional<Stack> repeat_interleave() const {
    const c10::IValue size = argument("output_size");
    return Stack{shaped({size.isInt() ? size.toInt() : doubted(first_.numel())}, first_.scalar_type())};
  }

  std::optional<Stack> equal() const {
    g_dry_run->note_doubt();
    return Stack{first_.sizes() == arguments_[1].toTensor().sizes()};
  }

 private:
  static at::Tensor shaped(c10::IntArrayRef sizes, c10::ScalarType type) { return at::detail::empty_meta(sizes, type); }

  c10::IValue argument(const char* name) const {
    const auto index = handle_.schema().argumentIndexWithName(name);
    return index ? arguments_[*index] : c10::IValue();
  }

  int64_t doubted(int64_t bound) const {
    g_dry_run->note_doubt(handle_.schema().name());
    return bound;
  }

  int64_t count_or_all(const at::Tensor& mask) const {
    const std::optional<int64_t> count = count_(mask);
    return count ? *count : doubted(mask.numel());
  }

  const c10::OperatorHandle& handle_;
  const Values arguments_;
  const at::Tensor& first_;
  const CountTrue count_;
};

using Bound = std::optional<Stack> (Bounds::*)() const;

const ByName<Bound>& bounded_operators() {
  static const auto* const table = [] {
    auto* all = new ByName<Bound>;
    all->add("nonzero.default", &Bounds::nonzero);
    all->add("masked_select.default", &Bounds::masked_select);
    all->add("index.Tensor", &Bounds::index);
    all->add(
        "_unique.default _unique2.default unique_dim.default unique_consecutive.default unique_dim_consecutive.default",
        &Bounds::unique);
    all->add("bincount.default", &Bounds::bincount);
    all->add("repeat_interleave.Tensor", &Bounds::repeat_interleave);
    all->add("equal", &Bounds::equal);
    return all;
  }();
  return *table;
}

}  // namespace

std::optional<Stack> largest_results(const c10::OperatorHandle& handle, Values arguments, CountTrue count) {
  const Bound* bound = bounded_operators().find(handle.operator_name(), [](Bound /*any*/) { return true; });
  return bound != nullptr ? (Bounds(handle, arguments, count).**bound)() : std::nullopt;
}

std::unique_ptr<Plan> infer_without_values(const Call& call) {
  const auto count = [&](const at::Tensor& mask) -> std::optional<int64_t> {
    const Access access = Access::of(mask, Access::kRead);
    if (!g_dry_run->are_real({access})) {
      return std::nullopt;
    }
    call.stream().drain();
    const KernelScope scope;
    return Layout(mask).cpu_view(access.address()).count_nonzero().item<int64_t>();
  };
  auto plan = std::make_unique<Plan>(call);
  plan->if_unknown = IfUnknown::kNeverRuns;
  if (const auto results = largest_results(call.op().handle, call.arguments(), count)) {
    plan->set_results(*results);
    return plan;
  }
  return infer_by_meta(call, *plan) ? std::move(plan) : nullptr;
}

}  // namespace keel::ops
