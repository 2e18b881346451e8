#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace keel::machine {

// The type of a lane. As in LLVM, an integer has no sign of its own. An i1 is a byte that holds 0 or 1, and a pointer
// is an i64.
enum class Type : uint8_t { kI1, kI8, kI16, kI32, kI64, kF8E4M3, kF8E5M2, kF16, kBF16, kF32, kF64 };

// These are MLIR's names, in the order of the types.
inline constexpr std::array<std::string_view, 11> kTypeNames{"i1",     "i8",  "i16",  "i32", "i64", "f8E4M3FN",
                                                             "f8E5M2", "f16", "bf16", "f32", "f64"};

constexpr std::string_view name_of(Type type) { return kTypeNames[static_cast<size_t>(type)]; }

constexpr int size_of(Type type) {
  constexpr std::array kSizes{1, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(type)];
}

constexpr bool is_float(Type type) { return type >= Type::kF8E4M3; }

// Counts of bits are signed in most of the machine, and these keep the casts in one place.
template <class Integer>
constexpr Integer shift_left(Integer value, int64_t bits) {
  return static_cast<Integer>(value << static_cast<uint64_t>(bits));  // NOLINT(bugprone-signed-bitwise)
}

// A signed value keeps its sign.
template <class Integer>
constexpr Integer shift_right(Integer value, int64_t bits) {
  return static_cast<Integer>(value >> static_cast<uint64_t>(bits));  // NOLINT(bugprone-signed-bitwise)
}

template <class Integer = size_t>
constexpr Integer two_to(int64_t exponent) {
  return shift_left(Integer{1}, exponent);
}

// Returns the value of a lane of `size` bytes as a signed number.
constexpr int64_t sign_extend(int64_t lane, int size) {
  const int spare = 64 - (8 * size);
  return shift_right(shift_left(lane, spare), spare);
}

// Calls `visit` with a zero of the unsigned type that has this size.
template <class Visit>
decltype(auto) with_size(int size, const Visit& visit) {
  switch (size) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

}  // namespace keel::machine
