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

  // The row folds onto `kWidth` partial results. Its length is a multiple of twice that.
  template <size_t kWidth>
  static void fold_onto(Result* to, const Result* row, size_t length) {
    std::array<Result, kWidth> parts;
#pragma GCC unroll 1
    for (size_t lane = 0; lane < kWidth; ++lane) {
      parts[lane] = Scalar()(row[lane], row[kWidth + lane]);
    }
    for (size_t first = 2 * kWidth; first < length; first += kWidth) {
#pragma GCC unroll 1
      for (size_t lane = 0; lane < kWidth; ++lane) {
        parts[lane] = Scalar()(parts[lane], row[first + lane]);
      }
    }
    std::ranges::copy(parts, to);
  }

  // Each row folds onto one vector. Then neighbours are combined across many rows at once, so no vector is part empty.
  static void fold_rows(Result* to, const Result* from, size_t rows, size_t length) {
    constexpr size_t kVector = 64 / sizeof(Result);
    constexpr size_t kLong = 8 * kVector;  // This many partial results hide the function's latency.
    constexpr size_t kBatch = 64;
    std::array<std::array<Result, kBatch * kVector>, 2> scratch;
    for (size_t count = 0; rows > 0; rows -= count, to += count, from += count * length) {
      count = std::min(rows, kBatch);
      const Result* parts = length > kVector ? scratch[0].data() : from;
      for (size_t row = 0; row < count && length > kVector; ++row) {
        if (length > kLong) {
          fold_onto<kLong>(scratch[1].data(), from + (row * length), length);
        }
        fold_onto<kVector>(&scratch[0][row * kVector], length > kLong ? scratch[1].data() : from + (row * length),
                           std::min(length, kLong));
      }
      for (size_t width = std::min(length, kVector), turn = 1; width > 1; width /= 2, turn ^= 1U) {
        Result* next = scratch[turn].data();
        KEEL_INDEPENDENT_LANES
        for (size_t lane = 0; lane < count * width / 2; ++lane) {
          next[lane] = Scalar()(parts[2 * lane], parts[(2 * lane) + 1]);
        }
        parts = next;
      }
      std::copy_n(parts, count, to);
    }
  }

  static void fold(void* result, const void* a, size_t outer, size_t length, size_t inner) {
    auto* to = static_cast<Result*>(result);
    const auto* from = static_cast<const Result*>(a);
    if (inner == 1) {
      return fold_rows(to, from, outer, length);
    }
    for (size_t row = 0; row < outer; ++row, to += inner, from += length * inner) {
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
