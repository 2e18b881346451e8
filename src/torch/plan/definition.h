#pragma once

#include <torch/library.h>

#include <string_view>

#include "plan/formulas.h"
#include "plan/traits.h"

// An operator's definition is all that Keel knows about it beyond its schema, tags and CPU kernel. Most operators need
// none. The others have exactly one, in their family's file under ops/.
//
// Ordering: definitions are made at activation, before any kernel is registered, and are constant from then on.
// Lifetime: they last as long as the process, and their texts must be literals.
// Failure: a name or overload that this PyTorch lacks, or a second definition of one name, stops the activation.
namespace keel::ops {

class AllocationPlanner;
class BoundedCall;
class Call;
class CostPlanner;
struct Layout;
struct NamedArguments;

// What a target makes of a call, where the CPU's kernel would just run.
struct CheckResult {
  enum Wait : uint8_t {
    kNever,
    kBefore,  // The chip's host code reads or uploads a value, and then launches.
    kAfter,   // It reads what the kernel found.
    kUnseen,  // The operator waits on Keel anyway, and the sync debug mode sees no wait there.
  };

  bool is_clean() const { return !refusal && nondeterministic == nullptr && wait == kNever; }

  std::exception_ptr refusal;
  const char* nondeterministic = nullptr;  // This names the kernel, if deterministic mode is on.
  Wait wait = kNever;
  bool has_contiguous_results = false;  // The chip's kernel does not give its results their operands' strides.
  std::optional<c10::MemoryFormat> image_format;  // Results of four or five dimensions have it.
};

// A check refuses a call by throwing. It may look only at what a plan's key holds, since the plan keeps its result.
using Check = std::function<void(const Call&, CheckResult&)>;

// What runs on CPU tensors in place of an operator's CPU kernel, where the chip's kernel takes what that one does not.
// It is planned and launched like any other. PyTorch's own CPU tensors never reach it.
struct Substitute {
  c10::KernelFunction kernel;
  bool (*applies)(Values arguments) = nullptr;  // Null means always. It may look only at what a plan's key holds.
};

// One run of a kernel, on CPU tensors.
struct Rounded {
  const c10::FunctionSchema& schema;
  c10::function_ref<void(torch::jit::Stack&)> kernel;
  torch::jit::Stack& stack;
  uint64_t turn;  // It differs between a stream's launches, and is the same in each run of the program.
};

// Runs the CPU's kernel so that it rounds as the chip's does. The results' shapes and types stay as they are.
struct Rounding {
  bool (*applies)(const Call&);  // It may look only at what a plan's key holds.
  void (*call)(const Rounded&);
};

// Which elements of its first operand an indexed operator touches, and what it does with them.
struct Selection {
  enum Role : uint8_t {
    kGathers,      // They become its result.
    kScatters,     // They are overwritten, unless an argument `accumulate` or `reduce` says otherwise.
    kAccumulates,  // They are combined with the source's.
    kReduces,      // Its result is computed from them.
  };

  Role role = kGathers;

  // Returns their offsets in elements, in the shape of the result or the source. Only selectors have values.
  at::Tensor (*offsets)(const Layout& first, const NamedArguments& arguments) = nullptr;
};

struct Definition {
  // Overloads have spaces between them, "default" is the one without a name, and none stands for all.
  template <class Part>
  using ByOverload = std::vector<std::pair<std::string_view, Part>>;

  // The results have the largest shapes that the values allow, and no data. This gives nothing if it cannot tell.
  using Bound = std::optional<torch::jit::Stack> (*)(const BoundedCall& call);

  bool has(Traits::Flag flag) const { return (traits & flag) != 0; }

  uint32_t traits = 0;
  bool (*depends_on_values)(Values arguments) = nullptr;
  formulas::Formula shapes = nullptr;
  Selection selection;
  std::string_view unread;
  ByOverload<Bound> bounds;
  ByOverload<Check> checks;
  ByOverload<std::function<void(AllocationPlanner&)>> temporaries;
  ByOverload<Substitute> substitutes;
  ByOverload<void (*)(CostPlanner&)> costs;
  ByOverload<Rounding> roundings;
  ByOverload<uint64_t (*)(const Call&)> draws;
};

// The name is the schema's, as in "aten::add". An operator without a definition gets an empty one.
const Definition& definition_of(const std::string& name);

bool is_among_overloads(const c10::OperatorHandle& handle, std::string_view overloads);

// This gives the first part for the overload that `accept` takes, or null.
template <class Part, class Accept>
const Part* find_part(const Definition::ByOverload<Part>& parts, const c10::OperatorHandle& handle,
                      const Accept& accept) {
  for (const auto& [overloads, part] : parts) {
    if (is_among_overloads(handle, overloads) && accept(part)) {
      return &part;
    }
  }
  return nullptr;
}

// This gives null where the CPU's own kernel serves the call.
const Substitute* find_substitute(const c10::OperatorHandle& handle, Values arguments);
bool is_always_substituted(const c10::OperatorHandle& handle);

// An overload whose gradient comes from its parts never runs whole, since that would hide them from autograd.
bool runs_whole(const c10::OperatorHandle& handle);

// A general check applies to all of ATen, and comes before an operator's own.
void add_general_check(Check check);

// The call need not have a stream yet.
CheckResult run_checks(const Call& call);

// This registers the definitions' own kernels, which must go on top of the generic ones.
void register_own_kernels();

// Writes one definition for some operators:
//
//   Define("native_layer_norm").traits(kMetaAsksDevice).shapes(layer_norm).on(Target::kCuda).check(check_one_type);
//
// A last argument `overloads` limits a part to those.
class Define {
 public:
  using Applies = bool (*)(const Call&);

  // Names have spaces between them, and are ATen's unless they have a namespace. An in-place form is a name of its own.
  // `exists` is false for a release of PyTorch that lacks them.
  explicit Define(std::string_view names, bool exists = true);

  Define& traits(uint32_t flags);

  // This overrules PyTorch's tags on whether the results' shapes depend on the operands' values.
  Define& depends_on_values(bool (*depends)(Values arguments));

  Define& shapes(formulas::Formula formula);
  Define& bound(Definition::Bound bound, std::string_view overloads = {});
  Define& selects(Selection::Role role, decltype(Selection::offsets) offsets);

  // The kernel takes only the shape of this parameter.
  Define& unread(std::string_view parameter);

  // The parts that follow belong to one target, and are dropped under any other.
  Define& on(Target::Id id);

  // The parts that follow belong to CUDA and to an NPU.
  Define& on_chips();

  Define& check(std::function<void(const Call&)> check, std::string_view overloads = {});

  // `kernel` is the name that the target gives in its alert.
  Define& nondeterministic(const char* kernel, Applies applies = nullptr, std::string_view overloads = {});

  // The target's kernel lays its results of four or five dimensions out so, whatever the CPU's does.
  Define& lays_images_out(c10::MemoryFormat (*format_of)(const Call&));

  // The target's host code waits for the stream, though no shape depends on values.
  Define& waits(CheckResult::Wait when, Applies applies = nullptr, std::string_view overloads = {});

  // The function allocates what the target's host code would, results included, and in the same order. It may
  // lay the results out as that code does.
  Define& temporaries(std::function<void(AllocationPlanner&)> allocate, std::string_view overloads = {});

  // The function adds the kernels that a GPU would run. Pointwise, indexed and random operators need none.
  Define& cost(void (*add_kernels)(CostPlanner&), std::string_view overloads = {});

  Define& rounds(Rounding rounding, std::string_view overloads = {});

  // The function gives the number of words by which the target's kernel moves its generator's offset.
  Define& draws(uint64_t (*words)(const Call&), std::string_view overloads = {});

  // The function has the operator's own parameters, or is a boxed kernel.
  template <auto function>
  Define& substitute(bool (*applies)(Values) = nullptr, std::string_view overloads = {}) {
    using Function = std::remove_pointer_t<decltype(function)>;
    if constexpr (std::is_same_v<Function, c10::BoxedKernel::BoxedKernelFunction>) {
      return add_substitute({c10::KernelFunction::makeFromBoxedFunction<function>(), applies}, overloads);
    } else {
      return add_substitute(
          {c10::KernelFunction::makeFromUnboxedFunction(c10::CompileTimeFunctionPointer<Function, function>()),
           applies},
          overloads);
    }
  }

  // It is called with the device's tensors, in place of the generic kernel. It too may be boxed.
  template <auto function>
  Define& kernel(std::string_view overloads = "default") {
    using Function = std::remove_pointer_t<decltype(function)>;
    if constexpr (std::is_same_v<Function, c10::BoxedKernel::BoxedKernelFunction>) {
      return add_kernel(torch::CppFunction::makeFromBoxedFunction<function>, overloads);
    } else {
      return add_kernel([] { return torch::CppFunction(c10::CompileTimeFunctionPointer<Function, function>()); },
                        overloads);
    }
  }

 private:
  // Returns the handles of those overloads, and checks that each exists.
  std::vector<c10::OperatorHandle> find(std::string_view overloads) const;

  template <class Part>
  Define& add(Definition::ByOverload<Part>& parts, std::string_view overloads, Part part);

  Define& add_substitute(Substitute substitute, std::string_view overloads);
  Define& add_kernel(torch::CppFunction (*make)(), std::string_view overloads);

  std::vector<std::string> names_;
  Definition& definition_;
  bool is_for_this_target_ = true;
};

}  // namespace keel::ops
