#pragma once

#include <algorithm>
#include <type_traits>

#include "machine/functions.h"
#include "machine/vectorize.h"

// Templates that make a Function of a lambda on single lanes. The lambda's own types say what the lanes are.
namespace keel::machine {

template <class Lane>
constexpr Type type_of() {
  if constexpr (std::is_same_v<Lane, bool>) {
    return Type::kI1;
  } else if constexpr (std::is_floating_point_v<Lane>) {
    return sizeof(Lane) == 4 ? Type::kF32 : Type::kF64;
  } else {
    return static_cast<Type>(static_cast<int>(Type::kI8) + std::countr_zero(sizeof(Lane)));
  }
}

template <class Scalar, class Signature = decltype(&Scalar::operator())>
struct Loops;

template <class Scalar, class Result, class... Operands>
struct Loops<Scalar, Result (Scalar::*)(Operands...) const> {
  using Stored = std::conditional_t<std::is_same_v<Result, bool>, uint8_t, Result>;

  // `kUniform` is the index of an operand that has one lane, if any does.
  template <size_t kUniform = 3>
  static void map(void* result, const void* a, const void* b, const void* c, size_t count, int64_t /*immediate*/) {
    map_lanes<kUniform>(static_cast<Stored*>(result), {a, b, c}, count, std::index_sequence_for<Operands...>());
  }

  template <size_t kUniform, size_t... kIndices>
  static void map_lanes(Stored* result, std::array<const void*, 3> operands, size_t count,
                        std::index_sequence<kIndices...> /*indices*/) {
    [=](Operands... firsts) {
      KEEL_INDEPENDENT_LANES
      for (size_t lane = 0; lane < count; ++lane) {
        result[lane] =
            Scalar()((kIndices == kUniform ? firsts : static_cast<const Operands*>(operands[kIndices])[lane])...);
      }
    }(*static_cast<const Operands*>(operands[kIndices])...);
  }

  // The lanes fold onto `kWidth` partial results, and those onto half as many.
  template <size_t kWidth>
  static Result fold_row(const Result* row, size_t length) {
    if constexpr (kWidth == 0) {
      return row[0];
    } else {
      if (length <= kWidth) {
        return fold_row<kWidth / 2>(row, length);
      }
      std::array<Result, kWidth> parts;
      std::copy_n(row, kWidth, parts.begin());
      for (size_t first = kWidth; first < length; first += kWidth) {
#pragma GCC unroll 1
        for (size_t lane = 0; lane < kWidth; ++lane) {
          parts[lane] = Scalar()(parts[lane], row[first + lane]);
        }
      }
      return fold_row<kWidth / 2>(parts.data(), kWidth);
    }
  }

  static void fold(void* result, const void* a, size_t outer, size_t length, size_t inner) {
    auto* to = static_cast<Result*>(result);
    const auto* from = static_cast<const Result*>(a);
    for (size_t row = 0; row < outer; ++row, to += inner, from += length * inner) {
      if (inner == 1) {
        *to = fold_row<128 / sizeof(Result)>(from, length);
        continue;
      }
      std::copy_n(from, inner, to);
      for (size_t index = 1; index < length; ++index) {
        map(to, to, from + (index * inner), nullptr, inner, 0);
      }
    }
  }

  static Function function(Loop loop) {
    return {.loop = loop, .result = type_of<Result>(), .operands = {type_of<Operands>()...}};
  }
};

inline Function& define(Functions& functions, std::string_view name, const Function& function) {
  return functions[{std::string(name), function.operands.back()}] = function;
}

template <class Scalar>
Function vectorized(Scalar /*scalar*/) {
  return Loops<Scalar>::function(Vectorized<Loops<Scalar>::template map<>>::best());
}

// This is for a function that calls the C library, or that few kernels use.
template <class Scalar>
Function lane_by_lane(Scalar /*scalar*/) {
  return Loops<Scalar>::function(Loops<Scalar>::template map<>);
}

// This is for an associative function.
template <class Scalar>
Function foldable(Scalar scalar) {
  Function function = vectorized(scalar);
  function.fold = Vectorized<Loops<Scalar>::fold>::best();
  return function;
}

}  // namespace keel::machine
