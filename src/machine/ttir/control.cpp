// Loops, branches and calls.

#include <algorithm>

#include "ttir/lowering.h"

namespace keel::machine::ttir {
namespace {

const Region& region_of(const Operation& operation, size_t index) {
  require(index < operation.regions.size(), "a region is missing");
  return operation.regions[index];
}

// The symbol follows the visibility.
bool is_named(const Operation& function, const std::string& name) {
  return function.name == "tt.func" && function.words.size() > 1 && function.words[1] == name;
}

}  // namespace

void Lowering::add_control(Handlers& handlers) {
  handlers.insert({{"scf.for", &Lowering::lower_for},
                   {"scf.while", &Lowering::lower_while},
                   {"scf.if", &Lowering::lower_if},
                   {"tt.call", &Lowering::lower_call}});
}

void Lowering::repeat(Value counter, Value end, Value step, Sign sign, const std::function<void()>& body) {
  const Builder::Label top = builder_.new_label();
  const Builder::Label done = builder_.new_label();
  builder_.place(top);
  builder_.jump_unless(builder_.compare(sign == Sign::kSigned ? "slt" : "ult", counter, end), done);
  body();
  builder_.assign({&counter, 1}, {builder_.apply("addi", {counter, step})});
  builder_.jump(top);
  builder_.place(done);
}

// The operands are the counter, its start, end and step, and then each carried name with its first value.
Tensors Lowering::lower_for(const Operation& operation) {
  Tensors firsts{operand(operation, 1)};
  for (size_t index = 5; index < operation.operands.size(); index += 2) {
    firsts.push_back(operand(operation, index));
  }
  const Tensors variables = variables_like(firsts);
  assign(variables, firsts);
  for (size_t index = 0; index < variables.size(); ++index) {
    names_.insert_or_assign(operation.operands[index == 0 ? 0 : (2 * index) + 2], variables[index]);
  }
  Tensors carried(variables.begin() + 1, variables.end());
  repeat(variables[0], operand(operation, 2), operand(operation, 3),
         operation.has_word("unsigned") ? Sign::kUnsigned : Sign::kSigned,
         [&] { assign(carried, lower_region(region_of(operation, 0))); });
  return carried;
}

// The operands are each carried name with its first value.
Tensors Lowering::lower_while(const Operation& operation) {
  Tensors firsts;
  for (size_t index = 1; index < operation.operands.size(); index += 2) {
    firsts.push_back(operand(operation, index));
  }
  const Tensors variables = variables_like(firsts);
  assign(variables, firsts);
  for (size_t index = 0; index < variables.size(); ++index) {
    names_.insert_or_assign(operation.operands[2 * index], variables[index]);
  }
  const Builder::Label top = builder_.new_label();
  const Builder::Label done = builder_.new_label();
  builder_.place(top);
  Tensors passed = lower_region(region_of(operation, 0));
  require(!passed.empty(), "its condition is missing");
  builder_.jump_unless(passed[0], done);
  passed.erase(passed.begin());
  assign(variables, lower_region(region_of(operation, 1), passed));
  builder_.jump(top);
  builder_.place(done);
  return passed;
}

Tensors Lowering::lower_if(const Operation& operation) {
  const Builder::Label otherwise = builder_.new_label();
  const Builder::Label done = builder_.new_label();
  builder_.jump_unless(operand(operation, 0), otherwise);
  const Tensors values = lower_region(region_of(operation, 0));
  Tensors results = variables_like(values);
  assign(results, values);
  builder_.jump(done);
  builder_.place(otherwise);
  assign(results, operation.regions.size() > 1 ? lower_region(operation.regions[1]) : Tensors());
  builder_.place(done);
  return results;
}

Tensors Lowering::lower_call(const Operation& operation) {
  const auto function = std::ranges::find_if(functions_, [&](const Operation& each) {
    return !operation.words.empty() && is_named(each, operation.words[0]);
  });
  require(function != functions_.end(), "its function does not exist");
  return call(*function, operands(operation));
}

// Every call is inlined.
Tensors Lowering::call(const Operation& function, const Tensors& arguments) {
  if (!function.unknown_type.empty()) {
    throw NotSupported("the type ", function.unknown_type);
  }
  require(function.typed_operands.size() == arguments.size(), "it has a wrong number of arguments");
  auto outer = std::exchange(names_, {});
  for (size_t index = 0; index < arguments.size(); ++index) {
    names_.insert_or_assign(function.typed_operands[index].name, arguments[index]);
  }
  Tensors results = lower_region(region_of(function, 0));
  names_ = std::move(outer);
  return results;
}

}  // namespace keel::machine::ttir
