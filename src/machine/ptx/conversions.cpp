// The instruction cvt.

#include "ptx/lowering.h"

namespace keel::machine::ptx {

void Lowering::lower_convert() {
  if (has("pack")) {
    return lower_packing();
  }
  const DataType& to = type(0);
  const DataType& from = type(1);
  const auto operand = [&](size_t index) { return converted(read(current->operand(index), from), from, to); };
  if (to.count > from.count) {
    const auto bits = [&](size_t index) { return Builder::bitcast(operand(index), integer_of_size(size_of(to.type))); };
    return out(op("pack", bits(2), bits(1)));
  }
  out(operand(1), to.sign);
}

void Lowering::lower_packing() {
  const DataType& part = type();
  require(has("sat") && part.size() <= 2, "it packs a wrong type");
  const auto operand = [&](size_t index) {
    return builder_.convert(saturated(in(index, "s32"), Sign::kSigned, part), part.storage());
  };
  const Value two = op("pack", operand(2), operand(1));
  out(part.size() == 2 ? two : op("pack", two, in(3, "b16")));
}

Value Lowering::converted(Value value, const DataType& from, const DataType& to) {
  if (!is_float(from.type)) {
    if (!is_float(to.type)) {
      return builder_.convert(has("sat") ? saturated(value, from.sign, to) : value, to.type, from.sign);
    }
    const Type wide = to.type == Type::kF32 ? to.type : Type::kF64;
    value =
        builder_.apply(conversion_to(wide, from.is_signed() ? "signed" : "unsigned"),
                       {builder_.convert(value, std::max(from.type, Type::kI32), from.sign)}, {.rounding = rounding()});
    has("ftz");
    return narrowed(value, to);
  }
  value = rounded_to_whole(widened(value, has("ftz") && from.type == Type::kF32 && to.type != Type::kF16),
                           !is_float(to.type));
  if (is_float(to.type)) {
    return narrowed(value, to);
  }
  has("sat");  // A float always saturates.
  if (to.size() >= 4) {
    return builder_.convert(value, to.type, to.sign);
  }
  Value whole = saturated(builder_.convert(value, Type::kI32), Sign::kSigned, to);
  if (from.type == Type::kF64) {
    whole = builder_.select(is("uno", value, value), number(two_to<int64_t>(to.width() - 1)), whole);
  }
  return builder_.convert(whole, to.type);
}

Value Lowering::rounded_to_whole(Value value, bool is_truncated_later) {
  const std::string_view mode = choice({"rni", "rzi", "rmi", "rpi"});
  if (mode.empty() || (mode == "rzi" && is_truncated_later)) {
    return value;
  }
  return op(mode == "rni" ? "rint" : (mode == "rzi" ? "trunc" : (mode == "rmi" ? "floor" : "ceil")), value);
}

// The value is a float32 or a float64. The result may also be wider.
Value Lowering::narrowed(Value value, const DataType& to) {
  const int mode = rounding();
  value = finished(value, value.type, /*flushes=*/false);
  const bool is_tf32 = to.name == "tf32";
  // The machine's float8 always saturates.
  if (has("satfinite") && size_of(to.type) > 1) {
    const double largest = to.type == Type::kF16 ? 65504 : (is_tf32 ? 0x1.ffcp127 : 0x1.fep127);
    value = op("minimumf", value, builder_.real_constant(value.type, largest, value.bits));
    value = op("maximumf", value, builder_.real_constant(value.type, -largest, value.bits));
  }
  if (is_tf32) {
    const Value bits = Builder::bitcast(value, Type::kI32);
    const Value bias = has("rna") ? number(0x1000) : op("addi", op("andi", op("shrui", bits, 13), 1), 0xfff);
    const Value rounded = op("andi", mode == FE_TOWARDZERO ? bits : op("addi", bits, bias), -0x2000);
    return builder_.select(is("uno", value, value), number(0x7fffe000), rounded);
  }
  if (to.type >= value.type) {
    return builder_.convert(value, to.type);
  }
  Value result = builder_.convert(value, to.type, Sign::kSigned, /*truncates=*/mode != FE_TONEAREST);
  if (mode == FE_DOWNWARD || mode == FE_UPWARD) {
    const Type bits = integer_of_size(size_of(to.type));
    const Value goes_outward = is(mode == FE_UPWARD ? "ogt" : "olt", value, builder_.convert(result, value.type));
    result = Builder::bitcast(op("addi", Builder::bitcast(result, bits), unsigned_as(bits, goes_outward)), to.type);
  }
  return has("ftz") ? flushed(result, Type::kF32) : result;
}

}  // namespace keel::machine::ptx
