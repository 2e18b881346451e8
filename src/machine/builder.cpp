#include "machine/builder.h"

#include <algorithm>

#include "machine/passes.h"

namespace keel::machine {
namespace {

// Unrolled kernels have some tens of thousands.
constexpr size_t kMostInstructions = size_t{1} << 20;

bool is_narrow(Type type) { return size_of(type) < 4; }

void require_type(Value value, Type type) {
  require(value.type == type, "an operand is ", name_of(value.type), " where ", name_of(type), " is needed");
}

}  // namespace

Builder::Builder(std::string name, std::vector<Parameter> parameters) : kernel_(std::make_unique<Kernel>()) {
  kernel_->name = std::move(name);
  kernel_->parameters = std::move(parameters);
  variable(Type::kI1, 0);
  while (kernel_->registers.size() < kFirstParameter) {
    const size_t id = kernel_->registers.size();
    variable(id == kActive ? Type::kI1 : (id >= kSharedBase && id <= kParameterBase ? Type::kI64 : Type::kI32), 0);
  }
  for (const Parameter& each : kernel_->parameters) {
    variable(each.type, 0);
  }
  is_stable_.flip();
  is_stable_[kActive] = false;
}

Value Builder::parameter(size_t index) const {
  return {.id = static_cast<Register>(kFirstParameter + index), .type = kernel_->parameters.at(index).type};
}

Value Builder::variable(Type type, int bits) {
  require(bits >= 0 && bits <= kMostBits, "a tile has more than 2^20 lanes");
  kernel_->registers.push_back({.size = static_cast<uint8_t>(size_of(type)), .bits = static_cast<uint8_t>(bits)});
  is_stable_.push_back(false);
  return {.id = static_cast<Register>(kernel_->registers.size() - 1), .type = type, .bits = bits};
}

void Builder::emit(Instruction instruction) {
  if (kernel_->code.size() == kMostInstructions) {
    throw NotSupported("over a million instructions");
  }
  instruction.line = line_;
  kernel_->code.push_back(instruction);
}

Value Builder::emit(Instruction instruction, Type type, int bits) {
  const Value result = variable(type, bits);
  instruction.result = result.id;
  is_stable_[result.id] = instruction.is_pure() &&
                          std::ranges::all_of(instruction.operands, [this](Register id) { return is_stable_[id]; });
  emit(instruction);
  return result;
}

// This splats the scalars among the values, and returns the bits that they all have then.
int Builder::spread(std::span<Value> values) {
  const int bits = std::ranges::max(values, {}, &Value::bits).bits;
  for (Value& value : values) {
    value = splat(value, bits);
  }
  return bits;
}

// Every constant moves to the prologue, so one serves all its uses.
Value Builder::constant(Type type, int64_t lane, int bits) {
  lane = type == Type::kI1 ? int64_t{lane % 2 != 0} : sign_extend(lane, size_of(type));
  if (const auto known = constants_.find({type, lane, bits}); known != constants_.end()) {
    return known->second;
  }
  kernel_->patterns.push_back({.base = lane});
  const Value made = emit({.kind = Instruction::kConstant, .numbers = {std::ssize(kernel_->patterns) - 1}}, type, bits);
  return constants_[{type, lane, bits}] = made;
}

Value Builder::real_constant(Type type, double value, int bits) {
  if (type == Type::kF32) {
    return constant(type, std::bit_cast<int32_t>(static_cast<float>(value)), bits);
  }
  return convert(constant(Type::kF64, std::bit_cast<int64_t>(value), bits), type);
}

Value Builder::linear_constant(Linear values, int bits) {
  values.measure(bits);
  require(std::in_range<int32_t>(values.lowest()) && std::in_range<int32_t>(values.highest()), "a range overflows");
  kernel_->patterns.push_back(values);
  return emit({.kind = Instruction::kConstant, .numbers = {std::ssize(kernel_->patterns) - 1}}, Type::kI32, bits);
}

Value Builder::apply(std::string_view name, std::vector<Value> operands, MapOptions options) {
  require(!operands.empty(), name, " has no operands");
  const Type type = operands.back().type;
  const Function* function = find_function(name, type);
  if (const Type wide = is_float(type) ? Type::kF32 : Type::kI32; function == nullptr && is_narrow(type)) {
    const Function* on_wide = find_function(name, wide);
    for (Value& operand : operands) {
      const Sign sign = on_wide != nullptr && on_wide->is_unsigned ? Sign::kUnsigned : Sign::kSigned;
      operand = operand.type == type ? convert(operand, wide, sign) : operand;
    }
    const Value result = apply(name, operands, options);
    return result.type == wide ? convert(result, type) : result;
  }
  if (function == nullptr) {
    throw NotSupported("the function ", name, " on ", name_of(type));
  }
  require(function->operands.size() == operands.size(), name, " has a wrong number of operands");
  const int bits = spread(operands);
  Instruction map{.kind = Instruction::kMap,
                  .numbers = {options.immediate, options.rounding, static_cast<int64_t>(options.pointers)},
                  .function = function};
  for (size_t index = 0; index < operands.size(); ++index) {
    require_type(operands[index], function->operands[index]);
    map.operands[index] = operands[index].id;
  }
  return emit(map, function->result, bits);
}

Value Builder::compare(std::string_view predicate, Value a, Value b) {
  static const std::map<std::string_view, std::string_view> swapped{{"sgt", "slt"}, {"sge", "sle"}, {"ugt", "ult"},
                                                                    {"uge", "ule"}, {"ogt", "olt"}, {"oge", "ole"}};
  static const std::map<std::string_view, std::string_view> negated{{"ueq", "one"}, {"ult", "oge"}, {"ule", "ogt"},
                                                                    {"ugt", "ole"}, {"uge", "olt"}, {"ord", "uno"}};
  if (is_float(a.type) && negated.contains(predicate)) {
    return apply("xori", {compare(negated.at(predicate), a, b), constant(Type::kI1, 1)});
  }
  return swapped.contains(predicate) ? apply(swapped.at(predicate), {b, a}) : apply(predicate, {a, b});
}

Value Builder::convert_directly(Value value, Type type, std::string_view how) {
  return value.type == type ? value : apply(conversion_to(type, how), {value});
}

Value Builder::resize(Value value, Type type, Sign sign) {
  if (type == Type::kI1) {
    return bitcast(apply("andi", {resize(value, Type::kI8, sign), constant(Type::kI8, 1)}), type);
  }
  if (value.type == Type::kI1) {
    const Value number = resize(bitcast(value, Type::kI8), type, Sign::kUnsigned);
    return sign == Sign::kSigned ? apply("subi", {constant(type, 0), number}) : number;
  }
  return convert_directly(value, type, sign == Sign::kUnsigned && type > value.type ? "unsigned" : "signed");
}

Value Builder::convert(Value value, Type type, Sign sign, bool truncates) {
  const std::string_view by_sign = sign == Sign::kSigned ? "signed" : "unsigned";
  if (value.type == type) {
    return value;
  }
  if (!is_float(value.type)) {
    if (!is_float(type) || is_narrow(value.type)) {
      return is_float(type) ? convert(resize(value, Type::kI32, sign), type) : resize(value, type, sign);
    }
    return convert(convert_directly(value, type == Type::kF64 ? type : Type::kF32, by_sign), type);
  }
  if (is_narrow(value.type)) {
    return convert(convert_directly(value, Type::kF32, "nearest"), type, sign, truncates);
  }
  if (!is_float(type)) {
    // PTX has no conversion to a byte.
    return convert(convert_directly(value, integer_of_size(std::max(2, size_of(type))), by_sign), type);
  }
  if (is_narrow(type)) {
    return convert_directly(convert_directly(value, Type::kF32, "odd"), type, truncates ? "truncated" : "nearest");
  }
  return apply(conversion_to(type, "nearest"), {value}, {.rounding = truncates ? FE_TOWARDZERO : FE_TONEAREST});
}

Value Builder::bitcast(Value value, Type type) {
  require(size_of(value.type) == size_of(type), "a bitcast changes the size");
  value.type = type;
  return value;
}

Value Builder::select(Value condition, Value chosen, Value other) {
  require_type(condition, Type::kI1);
  require_type(other, chosen.type);
  std::array operands{condition, chosen, other};
  const int bits = spread(operands);
  return emit({.kind = Instruction::kSelect,
               .operands = {operands[0].id, operands[1].id, operands[2].id},
               .function = find_function("select", integer_of_size(size_of(chosen.type)))},
              chosen.type, bits);
}

Value Builder::permute(Value value, std::span<const int> sources, size_t flipped) {
  require(sources.size() <= kMostBits && flipped < value.count(), "a tile has too many lanes");
  const auto bits = static_cast<int>(sources.size());
  Linear pattern{.base = static_cast<int64_t>(flipped)};
  size_t taken = 0;
  for (int bit = 0; bit < bits; ++bit) {
    require(sources[bit] < value.bits, "an axis does not exist");
    const size_t source = sources[bit] < 0 ? 0 : two_to(sources[bit]);
    require((taken & source) == 0, "an axis is used twice");
    taken |= source;
    pattern.steps[bit] = static_cast<int64_t>((flipped & source) != 0 ? 0 - source : source);
  }
  if (bits == value.bits && pattern.steps == Linear::identity(bits).steps) {
    return value;
  }
  pattern.measure(bits);
  kernel_->patterns.push_back(pattern);
  return emit({.kind = Instruction::kPermute, .operands = {value.id}, .numbers = {std::ssize(kernel_->patterns) - 1}},
              value.type, bits);
}

Value Builder::splat(Value value, int bits) {
  require(value.bits == bits || value.bits == 0, "the operands' shapes differ");
  return value.bits == bits ? value : permute(value, std::vector(bits, -1));
}

Value Builder::concat(Value low, Value high) {
  require(low.type == high.type && low.bits == high.bits, "the halves differ");
  return emit({.kind = Instruction::kConcat, .operands = {low.id, high.id}}, low.type, low.bits + 1);
}

Value Builder::gather(Value value, Value lanes, Value mask) {
  require_type(lanes, Type::kI32);
  require(mask.id == kTrue || (mask.type == Type::kI1 && mask.bits == value.bits), "a mask does not fit");
  return emit({.kind = Instruction::kGather, .operands = {value.id, lanes.id, mask.id}}, value.type, lanes.bits);
}

Value Builder::repack(Value value, Type type) {
  require(value.type != Type::kI1 && type != Type::kI1, "a mask cannot be repacked");
  const int bits = value.bits + std::countr_zero(0U + size_of(value.type)) - std::countr_zero(0U + size_of(type));
  return bits == value.bits ? bitcast(value, type)
                            : emit({.kind = Instruction::kRepack, .operands = {value.id}}, type, bits);
}

Value Builder::histogram(Value values, Value mask, int bits) {
  require_type(mask, Type::kI1);
  return emit({.kind = Instruction::kHistogram, .operands = {values.id, splat(mask, values.bits).id}}, Type::kI32,
              bits);
}

std::optional<Value> Builder::reduce(std::string_view name, Value value, int lowest_bit, int bits) {
  const Function* function = find_function(name, value.type);
  if (function == nullptr || function->fold == nullptr) {
    return std::nullopt;
  }
  require(lowest_bit >= 0 && bits >= 0 && lowest_bit + bits <= value.bits, "an axis does not exist");
  return emit(
      {.kind = Instruction::kReduce, .operands = {value.id}, .numbers = {lowest_bit, bits}, .function = function},
      value.type, value.bits - bits);
}

Value Builder::dot(Value a, Value b, Value c, int m_bits, int n_bits, int k_bits, clock::Precision precision) {
  const int batch_bits = c.bits - m_bits - n_bits;
  require(batch_bits >= 0 && a.bits == batch_bits + m_bits + k_bits && b.bits == batch_bits + k_bits + n_bits,
          "the matrices' shapes do not match");
  require(a.type == c.type && b.type == c.type && (c.type == Type::kI32 || c.type >= Type::kF32),
          "the matrices' types do not match");
  return emit({.kind = Instruction::kDot,
               .type = c.type,
               .precision = precision,
               .operands = {c.id, a.id, b.id},
               .numbers = {two_to<int64_t>(m_bits), two_to<int64_t>(n_bits), two_to<int64_t>(k_bits)}},
              c.type, c.bits);
}

Instruction Builder::access(Instruction::Kind kind, std::span<Value> operands, AccessOptions options) {
  require_type(operands[0], Type::kI64);
  require_type(operands[1], Type::kI1);
  require(spread(operands) >= active().bits, "an access has too few lanes");
  Instruction instruction{.kind = kind,
                          .type = operands[2].type,
                          .is_strong = options.is_strong || kind == Instruction::kAtomic,
                          .is_on_chip = options.is_on_chip,
                          .is_asynchronous = options.is_asynchronous,
                          .alignment = static_cast<uint8_t>(options.alignment)};
  std::ranges::transform(operands, instruction.operands.begin(), &Value::id);
  return instruction;
}

Value Builder::load(Value pointers, Value mask, Value other, AccessOptions options) {
  std::array operands{pointers, mask, other};
  Instruction instruction = access(Instruction::kLoad, operands, options);
  instruction.acquires = options.is_strong;
  return emit(instruction, other.type, operands[0].bits);
}

void Builder::store(Value pointers, Value mask, Value values, AccessOptions options) {
  std::array operands{pointers, mask, values};
  emit(access(Instruction::kStore, operands, options));
}

Value Builder::atomic(std::string_view name, Value pointers, Value mask, Value values, std::optional<Value> expected,
                      AccessOptions options) {
  std::vector operands{pointers, mask, values};
  if (expected) {
    require_type(*expected, values.type);
    operands.push_back(*expected);
  }
  Instruction instruction = access(Instruction::kAtomic, operands, options);
  instruction.numbers[0] = expected ? 1 : 0;
  // Global memory's adders take subnormal float32 numbers for zero.
  const bool flushes = name == "addf" && values.type == Type::kF32 && !options.is_on_chip;
  instruction.function = find_function(flushes ? "flushing addf" : name, values.type);
  if (!name.empty() && instruction.function == nullptr) {
    throw NotSupported("an atomic ", name, " on ", name_of(values.type));
  }
  return emit(instruction, values.type, operands[0].bits);
}

void Builder::assert_true(Value condition, std::string message) {
  require_type(condition, Type::kI1);
  kernel_->messages.push_back(std::move(message));
  emit({.kind = Instruction::kAssert, .operands = {condition.id}, .numbers = {std::ssize(kernel_->messages) - 1}});
}

void Builder::print(Value value, PrintFormat format) {
  value = is_float(value.type) && format.notation != PrintFormat::kHexadecimal ? convert(value, Type::kF64) : value;
  format.type = value.type;
  kernel_->formats.push_back(std::move(format));
  emit({.kind = Instruction::kPrint, .operands = {value.id}, .numbers = {std::ssize(kernel_->formats) - 1}});
}

void Builder::assign(std::span<const Value> variables, std::vector<Value> values) {
  require(variables.size() == values.size(), "a block is given a wrong number of values");
  for (size_t index = 0; index < values.size(); ++index) {
    Value& value = values[index];
    require_type(value, variables[index].type);
    value = splat(value, variables[index].bits);
    if (std::ranges::count(variables.first(index), value.id, &Value::id) != 0) {
      value = emit({.kind = Instruction::kMove, .operands = {value.id}}, value.type, value.bits);
    }
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index].id != variables[index].id) {
      emit({.kind = Instruction::kMove, .result = variables[index].id, .operands = {values[index].id}});
    }
  }
}

void Builder::insert(Value variable, Value scalar, Value lane) {
  require(scalar.type == variable.type && scalar.bits == 0, "a lane is given a wrong value");
  emit({.kind = Instruction::kInsert, .result = variable.id, .operands = {variable.id, scalar.id, lane.id}});
}

Builder::Label Builder::new_label() {
  labels_.push_back(-1);
  return labels_.size() - 1;
}

void Builder::place(Label label) { labels_.at(label) = std::ssize(kernel_->code); }

void Builder::jump(Label label) { emit({.kind = Instruction::kJump, .numbers = {static_cast<int64_t>(label)}}); }

void Builder::jump_unless(Value condition, Label label) {
  require(condition.type == Type::kI1 && condition.bits == 0, "a condition is not a scalar");
  emit({.kind = Instruction::kBranch, .operands = {condition.id}, .numbers = {static_cast<int64_t>(label)}});
}

std::unique_ptr<Kernel> Builder::finish() && {
  emit({.kind = Instruction::kReturn});
  for (Instruction& instruction : kernel_->code) {
    if (instruction.jumps()) {
      instruction.numbers[0] = labels_.at(instruction.numbers[0]);
      require(instruction.numbers[0] >= 0, "a block does not exist");
    }
  }
  optimize(*kernel_);
  analyze(*kernel_);
  assign_buffers(*kernel_);
  return std::move(kernel_);
}

}  // namespace keel::machine
