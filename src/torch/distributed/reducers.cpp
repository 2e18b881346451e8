#include "distributed/reducers.h"

#include <ATen/Dispatch_v2.h>

#include <algorithm>

namespace keel::distributed {
namespace {

using Op = c10d::ReduceOp::RedOpType;

// Narrow floats are rounded once, at the end.
template <class T>
using Accumulator = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

// Integers wrap, as in ATen.
template <class T, class Operation>
T arithmetic(T a, T b, Operation operation) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  return static_cast<T>(operation(static_cast<Wide>(a), static_cast<Wide>(b)));
}

template <Op op, class T>
T combine(T a, T b) {
  if constexpr (op == Op::SUM || op == Op::AVG) {
    return arithmetic(a, b, std::plus());
  } else if constexpr (op == Op::PRODUCT) {
    return arithmetic(a, b, std::multiplies());
  } else if constexpr (op == Op::MIN) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression): NaN wins.
  } else if constexpr (op == Op::MAX) {
    return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  } else {
    return arithmetic(a, b,
                      [](uint64_t x, uint64_t y) { return op == Op::BAND ? x & y : (op == Op::BOR ? x | y : x ^ y); });
  }
}

// This works a block at a time, so that the running values stay in cache and the result may be one of the parts.
template <Op op, class T>
void reduce(collectives::Target result, std::span<const collectives::Source> parts) {
  using Value = Accumulator<T>;
  const size_t count = result.size() / sizeof(T);
  if (op != Op::AVG && parts.size() == 2) {
    const auto* first = reinterpret_cast<const T*>(parts[0].data());
    const auto* second = reinterpret_cast<const T*>(parts[1].data());
    auto* out = reinterpret_cast<T*>(result.data());
    for (size_t index = 0; index < count; ++index) {
      out[index] = static_cast<T>(combine<op, Value>(first[index], second[index]));
    }
    return;
  }
  std::array<Value, 256> block;
  for (size_t start = 0; start < count; start += block.size()) {
    const size_t length = std::min(block.size(), count - start);
    const auto part = [&](size_t rank) { return reinterpret_cast<const T*>(parts[rank].data()) + start; };
    std::copy_n(part(0), length, block.begin());
    for (size_t rank = 1; rank < parts.size(); ++rank) {
      std::transform(block.begin(), block.begin() + length, part(rank), block.begin(),
                     [](Value a, T b) { return combine<op, Value>(a, b); });
    }
    using Divisor = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 8, int64_t, Value>;
    std::transform(block.begin(), block.begin() + length, reinterpret_cast<T*>(result.data()) + start,
                   [divisor = static_cast<Divisor>(op == Op::AVG ? parts.size() : 1)](Value value) {
                     return static_cast<T>(op == Op::AVG ? static_cast<Value>(value / divisor) : value);
                   });
  }
}

template <class T>
collectives::Reducer select(Op op) {
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::BAND || op == Op::BOR || op == Op::BXOR) {
      return op == Op::BAND ? reduce<Op::BAND, T> : (op == Op::BOR ? reduce<Op::BOR, T> : reduce<Op::BXOR, T>);
    }
  }
  switch (op) {
    case Op::SUM:
      return reduce<Op::SUM, T>;
    case Op::PREMUL_SUM:
      return std::is_integral_v<T> ? nullptr : reduce<Op::SUM, T>;
    case Op::AVG:
      return reduce<Op::AVG, T>;
    case Op::PRODUCT:
      return reduce<Op::PRODUCT, T>;
    case Op::MIN:
      return reduce<Op::MIN, T>;
    case Op::MAX:
      return reduce<Op::MAX, T>;
    default:
      return nullptr;
  }
}

collectives::Reducer select(Op op, c10::ScalarType type) {
  if (type == c10::kBool) {
    const Op logical = op == Op::SUM ? Op::MAX : op;
    return op != Op::AVG ? select<uint8_t>(logical) : nullptr;
  }
  if (c10::isComplexType(type)) {
    return op == Op::SUM || op == Op::AVG || op == Op::PREMUL_SUM ? select(op, c10::toRealValueType(type)) : nullptr;
  }
  return AT_DISPATCH_V2(type, "a reduction", AT_WRAP([&] { return select<scalar_t>(op); }), AT_EXPAND(AT_ALL_TYPES),
                        AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES), c10::kHalf, c10::kBFloat16, c10::kFloat8_e4m3fn,
                        c10::kFloat8_e5m2);
}

}  // namespace

const char* name_of(Op op) {
  constexpr std::array kNames{"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"};
  return op < kNames.size() ? kNames.at(op) : "UNUSED";
}

collectives::Reducer reducer_for(Op op, c10::ScalarType type) {
  const collectives::Reducer reducer = select(op, type);
  TORCH_CHECK_TYPE(reducer != nullptr, "Cannot use ReduceOp.", name_of(op), " with ", type, " tensors");
  return reducer;
}

}  // namespace keel::distributed
