#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>
#include <vector>

#include "core/access.h"
#include "plan/definition.h"
#include "plan/kernel_state.h"

namespace keel::ops {

// Returns none for a name that PyTorch does not have.
std::vector<c10::OperatorHandle> overloads_of(const std::string& name);

bool returns_view(const c10::FunctionSchema& schema);

// Returns whether its CPU kernel touches data. A composite operator is judged by those that it calls.
bool touches_data(const c10::OperatorHandle& handle);

// Returns the parameter that a result is, or -1 if it is new. Throws for a view.
int returned_parameter(const c10::FunctionSchema& schema, const c10::Argument& result);

// What launching needs to know about an operator, worked out once from its schema, tags, kernels and definition.
struct Operator {
  struct Parameter {
    bool written = false;
    bool is_out = false;
    bool is_index_list = false;  // Its tensors may be on the CPU, as on CUDA.
    bool free_scalar = false;    // Its value cannot change a shape, so it travels in the record and not in the key.
  };

  enum class Inference : uint8_t {
    kGeneral,        // A rehearsal or its Meta kernel tells what it returns.
    kStructured,     // It has a shape function: a functional or in-place form.
    kStructuredOut,  // Its functional form has one.
    kElementwise,    // Its results have the shape that its operands broadcast to.
    kPut,            // It assigns through indices.
    kOwn,            // It is Keel's own, and only writes to the tensors that it is given.
    kFormula,        // Keel knows its usual case.
  };

  explicit Operator(const c10::OperatorHandle& handle);

  // Returns true if the results' shapes, or results that are not tensors, need the operands' values, or may.
  bool depends_on_values(c10::ArrayRef<c10::IValue> arguments) const;

  bool returns_only_arguments() const;

  // Returns the name without its namespace, and without the mark of an in-place form.
  std::string_view stem() const;

  // Returns None if there is no such parameter.
  const c10::IValue& argument(std::string_view parameter, c10::ArrayRef<c10::IValue> arguments) const;

  // Unlike Parameter::written, it knows that batch norm only reads its statistics in evaluation.
  Access::Mode mode_of(size_t parameter, c10::ArrayRef<c10::IValue> arguments) const;

  c10::OperatorHandle handle;
  std::string name;  // The name leaves out the overload.
  const Definition& definition;
  std::vector<Parameter> parameters;
  std::vector<int> returned_parameters;  // Each result has an entry.
  int generator = -1;                    // This parameter is the generator.

  Inference inference = Inference::kGeneral;
  std::optional<c10::OperatorHandle> twin;  // A structured functional form and its `out` form are twins.
  bool pointwise = false;
  bool has_out = false;
  KernelState::Reach reach = KernelState::Reach::kAll;

  // The operator is another library's. It is unknown and may be Python, so it always runs on the calling thread.
  bool foreign = false;

 private:
  void choose_inference();

  bool dynamic_ = false;
  int training_ = -1;  // This is the index of the parameter `training`.
};

// A call's arguments by the names of their parameters. A name that the operator lacks gives None.
struct NamedArguments {
  const c10::IValue& operator[](std::string_view parameter) const { return op.argument(parameter, values); }

  const Operator& op;
  Values values;
};

}  // namespace keel::ops
