#include "ttir/lowering.h"

#include <algorithm>

namespace keel::machine::ttir {
namespace {

constexpr int kMostDepth = 200;
constexpr size_t kMostOperations = size_t{1} << 20;

std::vector<Parameter> parameters_of(const Operation& kernel, const Options& options) {
  std::vector<Parameter> parameters;
  for (const auto& [name, type] : kernel.typed_operands) {
    require(type.shape.empty(), "a parameter is not a scalar");
    const size_t index = parameters.size();
    parameters.push_back({.name = index < options.parameter_names.size() ? options.parameter_names[index] : name,
                          .type = type.element,
                          .is_pointer = type.pointee.has_value()});
  }
  return parameters;
}

bool is_terminator(const Operation& operation) {
  return operation.name.ends_with(".return") || operation.name.starts_with("cf.") || operation.name == "scf.yield" ||
         operation.name == "scf.condition";
}

}  // namespace

Tensor::Tensor(Value value, Shape shape, std::optional<Type> pointee)
    : Value(value), shape(std::move(shape)), pointee(pointee) {
  require(bits_of(this->shape) == bits && (!pointee || type == Type::kI64), "a result does not match its type");
}

int Tensor::lowest_bit(size_t axis) const {
  require(axis < shape.size(), "an axis does not exist");
  return std::reduce(shape.begin() + static_cast<ptrdiff_t>(axis) + 1, shape.end());
}

Lowering::Lowering(const std::vector<Operation>& functions, const Operation& kernel, const Options& options)
    : functions_(functions),
      kernel_(kernel),
      options_(options),
      builder_(options.name, parameters_of(kernel, options)) {}

std::unique_ptr<Kernel> Lowering::finish() && {
  Tensors arguments;
  for (const Block::Argument& parameter : kernel_.typed_operands) {
    arguments.emplace_back(builder_.parameter(arguments.size()), Shape(), parameter.type.pointee);
  }
  current = &kernel_;
  call(kernel_, arguments);
  return std::move(builder_).finish();
}

const Tensor& Lowering::named(const std::string& name) const {
  const auto found = names_.find(name);
  require(found != names_.end(), "%", name, " is not defined");
  return found->second;
}

const Tensor& Lowering::operand(const Operation& operation, size_t index) const {
  require(index < operation.operands.size(), "an operand is missing");
  return named(operation.operands[index]);
}

Tensors Lowering::operands(const Operation& operation, size_t first, size_t last) const {
  Tensors found;
  for (size_t index = first; index < std::min(last, operation.operands.size()); ++index) {
    found.push_back(operand(operation, index));
  }
  return found;
}

const TileType& Lowering::result_type(const Operation& operation) {
  require(!operation.types.empty(), "its type is missing");
  return operation.types.back();
}

void Lowering::lower(const Operation& operation) {
  static const Handlers handlers = [] {
    Handlers all;
    for (const auto add : {add_control, add_elementwise, add_shapes, add_reductions, add_products, add_effects}) {
      add(all);
    }
    return all;
  }();
  const Operation* outer = std::exchange(current, &operation);
  builder_.set_line(operation.line);
  if (++lowered_ > kMostOperations) {
    throw NotSupported("over a million operations");
  }
  if (!operation.unknown_type.empty()) {
    throw NotSupported("the type ", operation.unknown_type);
  }
  const auto found = handlers.find(operation.name);
  const Tensors results = (this->*(found != handlers.end() ? found->second : &Lowering::lower_function))(operation);
  require(results.size() == operation.results.size(), "it has a wrong number of results");
  for (size_t index = 0; index < results.size(); ++index) {
    names_.insert_or_assign(operation.results[index], results[index]);
  }
  current = outer;
  builder_.set_line(outer->line);
}

Tensors Lowering::lower_region(const Region& region, const Tensors& arguments) {
  if (++depth_ > kMostDepth) {
    throw NotSupported("recursion");
  }
  require(region[0].arguments.size() == arguments.size(), "a region has a wrong number of arguments");
  for (size_t index = 0; index < arguments.size(); ++index) {
    names_.insert_or_assign(region[0].arguments[index].name, arguments[index]);
  }
  Tensors results = region.size() == 1 ? lower_body(region[0]) : lower_blocks(region);
  --depth_;
  return results;
}

Tensors Lowering::lower_body(const Block& block) {
  for (const Operation& operation : block.operations) {
    if (is_terminator(operation)) {
      return operands(operation);
    }
    lower(operation);
  }
  return {};
}

Tensors Lowering::lower_blocks(const Region& region) {
  std::map<std::string, std::pair<Builder::Label, Tensors>> entries;
  for (const Block& block : region) {
    auto& [label, variables] = entries[block.label] = {builder_.new_label(), {}};
    for (const auto& [name, type] : &block == region.data() ? std::vector<Block::Argument>() : block.arguments) {
      variables.emplace_back(builder_.variable(type.element, bits_of(type.shape)), type.shape, type.pointee);
      names_.insert_or_assign(name, variables.back());
    }
  }
  const auto go_to = [&](const Operation& branch, size_t index) {
    const auto& successors = branch.successors;
    require(index < successors.size() && entries.contains(successors[index].label), "a block does not exist");
    const auto& [label, variables] = entries[successors[index].label];
    const size_t last = index + 1 < successors.size() ? successors[index + 1].first_operand : SIZE_MAX;
    assign(variables, operands(branch, successors[index].first_operand, last));
    builder_.jump(label);
  };
  const Builder::Label end = builder_.new_label();
  std::optional<Tensors> results;
  for (const Block& block : region) {
    builder_.place(entries[block.label].first);
    const Tensors values = lower_body(block);
    require(!block.operations.empty(), "a block is empty");
    const Operation& terminator = block.operations.back();
    builder_.set_line(terminator.line);
    if (terminator.name == "cf.cond_br") {
      const Builder::Label otherwise = builder_.new_label();
      builder_.jump_unless(operand(terminator, 0), otherwise);
      go_to(terminator, 0);
      builder_.place(otherwise);
      go_to(terminator, 1);
    } else if (terminator.name.starts_with("cf.")) {
      go_to(terminator, 0);
    } else {
      assign(results ? *results : results.emplace(variables_like(values)), values);
      builder_.jump(end);
    }
  }
  builder_.place(end);
  return results.value_or(Tensors());
}

Tensors Lowering::variables_like(const Tensors& values) {
  Tensors variables;
  for (const Tensor& value : values) {
    variables.push_back(value.with(builder_.variable(value.type, value.bits)));
  }
  return variables;
}

void Lowering::assign(const Tensors& variables, const Tensors& values) {
  builder_.assign(std::vector<Value>(variables.begin(), variables.end()), {values.begin(), values.end()});
}

std::unique_ptr<Kernel> compile(std::string_view text, const Options& options) {
  std::vector<Operation> functions;
  std::optional<Lowering> lowering;
  const auto place = [&] {
    const Operation* current = lowering ? lowering->current : nullptr;
    return current != nullptr && current->line != nullptr
               ? keel::concat("\n  ", SourceLocation::describe(current->line))
               : "";
  };
  try {
    functions = parse(text, options.name);
    const auto kernel = std::ranges::find_if(
        functions, [](const Operation& each) { return each.name == "tt.func" && !each.has_word("private"); });
    require(kernel != functions.end(), "there is no kernel");
    return std::move(lowering.emplace(functions, *kernel, options)).finish();
  } catch (const NotSupported& error) {
    throw NotSupported("Keel cannot run the Triton kernel '", options.name, "', which has ", error.what(), ".",
                       place());
  } catch (const Error& error) {
    const std::string operation = lowering && lowering->current != nullptr ? lowering->current->name + ": " : "";
    throw Error("Keel cannot read the Triton kernel '", options.name, "': ", operation, error.what(), ".", place());
  }
}

}  // namespace keel::machine::ttir
