// The arithmetic of lanes. Where MLIR leaves a result undefined, as for a long shift, it is what PTX gives.

#include <cmath>
#include <functional>
#include <limits>

#include "machine/loops.h"
#include "machine/small_floats.h"
#include "machine/vector_math.h"

namespace keel::machine {
namespace {

template <class Scalar>
Function with_uniform_operands(Scalar /*scalar*/, Function function) {
  if (function.result == Type::kF32) {
    function.with_uniform_a = Vectorized<Loops<Scalar>::template map<0>>::best();
    function.with_uniform_b = Vectorized<Loops<Scalar>::template map<1>>::best();
  }
  return function;
}

// Doubles divide 32-bit integers exactly, and in vectors. No division may trap.
template <class Integer>
Integer quotient(Integer a, Integer b) {
  using Unsigned = std::make_unsigned_t<Integer>;
  const bool negates = std::is_signed_v<Integer> && b == static_cast<Integer>(-1);
  using Number = std::conditional_t<sizeof(Integer) == 4, double, Integer>;
  const auto whole = static_cast<Integer>(static_cast<Number>(a) / static_cast<Number>(b == 0 || negates ? 1 : b));
  return b == 0 ? static_cast<Integer>(-1) : (negates ? static_cast<Integer>(0 - static_cast<Unsigned>(a)) : whole);
}

template <class Offset, bool kIsUniform>
void offset_pointers(void* result, const void* a, const void* b, const void* /*c*/, size_t count, int64_t size) {
  const auto* pointers = static_cast<const uint64_t*>(a);
  const uint64_t first = pointers[0];
  const unsigned shift = std::countr_zero(static_cast<uint64_t>(size));
  KEEL_INDEPENDENT_LANES
  for (size_t lane = 0; lane < count; ++lane) {
    static_cast<uint64_t*>(result)[lane] =
        (kIsUniform ? first : pointers[lane]) + (static_cast<uint64_t>(static_cast<const Offset*>(b)[lane]) << shift);
  }
}

template <class Lane>
void select_lanes(void* result, const void* condition, const void* b, const void* c, size_t count, int64_t /*unused*/) {
  KEEL_INDEPENDENT_LANES
  for (size_t lane = 0; lane < count; ++lane) {
    const Lane chosen = static_cast<const Lane*>(b)[lane];
    const Lane other = static_cast<const Lane*>(c)[lane];
    static_cast<Lane*>(result)[lane] = static_cast<const uint8_t*>(condition)[lane] != 0 ? chosen : other;
  }
}

template <class U>
void add_bitwise(Functions& functions) {
  Function& both = define(functions, "andi", vectorized([](U a, U b) -> U { return a & b; }));
  both.dependence = Function::kZeroAbsorbs;
  both.rule = rules::bitwise_and;
  Function& either = define(functions, "ori", vectorized([](U a, U b) -> U { return a | b; }));
  either.dependence = Function::kOnesAbsorb;
  either.rule = rules::bitwise_or;
  define(functions, "xori", vectorized([](U a, U b) -> U { return a ^ b; }));
  constexpr Type kType = type_of<U>();
  define(functions, "select",
         {.loop = Vectorized<select_lanes<U>>::best(), .result = kType, .operands = {Type::kI1, kType, kType}});
}

template <class Integer, class Compare>
void add_comparison(Functions& functions, std::string_view name) {
  Function& function = define(functions, name, vectorized([](Integer a, Integer b) { return Compare()(a, b); }));
  function.rule = rules::compare<Compare, std::is_signed_v<Integer>>;
  function.is_unsigned = std::is_unsigned_v<Integer>;
}

// These have a signed and an unsigned form. `sign` is the letter in their names.
template <class Integer>
void add_with_sign(Functions& functions, const std::string& sign) {
  using I = Integer;
  using U = std::make_unsigned_t<I>;
  constexpr U kWidth = 8 * sizeof(I);
  const auto add = [&](const std::string& stem, Rule rule, Function function) {
    function.rule = rule;
    function.is_unsigned = std::is_unsigned_v<I>;
    define(functions, stem + sign + "i", function);
  };
  add("div", rules::divide, vectorized([](I a, I b) { return quotient(a, b); }));
  add("rem", rules::remainder, vectorized([](I a, I b) -> U {
        return (b == 0 ? std::numeric_limits<U>::max() : static_cast<U>(a)) - (static_cast<U>(quotient(a, b)) * b);
      }));
  add("shr", rules::shift_right, vectorized([](I a, U b) -> I {
        return b < kWidth ? shift_right(a, static_cast<int64_t>(b)) : shift_right(shift_right(a, kWidth - 1), 1);
      }));
  add("min", std::is_signed_v<I> ? rules::minimum : nullptr, foldable([](I a, I b) { return a < b ? a : b; }));
  add("max", std::is_signed_v<I> ? rules::maximum : nullptr, foldable([](I a, I b) { return a > b ? a : b; }));
  using Wide = std::conditional_t<sizeof(I) == 8, __int128, int64_t>;
  using UnsignedWide = std::conditional_t<sizeof(I) == 8, unsigned __int128, uint64_t>;
  add("mulhi", nullptr,
      vectorized([](I a, I b) -> I { return static_cast<UnsignedWide>(Wide{a}) * Wide{b} >> kWidth; }));
  add_comparison<I, std::less<>>(functions, sign + "lt");
  add_comparison<I, std::less_equal<>>(functions, sign + "le");
}

template <class U>
void add_integers(Functions& functions) {
  using S = std::make_signed_t<U>;
  add_with_sign<S>(functions, "s");
  add_with_sign<U>(functions, "u");
  add_comparison<S, std::equal_to<>>(functions, "eq");
  add_comparison<S, std::not_equal_to<>>(functions, "ne");
  define(functions, "addi", foldable([](U a, U b) { return a + b; })).rule = rules::add;
  define(functions, "subi", vectorized([](U a, U b) { return a - b; })).rule = rules::subtract;
  Function& product = define(functions, "muli", vectorized([](U a, U b) { return a * b; }));
  product.rule = rules::multiply;
  product.dependence = Function::kZeroAbsorbs;
  define(functions, "shli", vectorized([](U a, U b) { return b < 8 * sizeof(U) ? a << b : 0; })).rule =
      rules::shift_left;
  define(functions, "absi", vectorized([](U a) { return static_cast<S>(a) < 0 ? 0 - a : a; }));
  define(functions, "addptr",
         {.loop = Vectorized<offset_pointers<S, false>>::best(),
          .with_uniform_a = Vectorized<offset_pointers<S, true>>::best(),
          .rule = rules::offset_pointer,
          .result = Type::kI64,
          .operands = {Type::kI64, type_of<S>()},
          .dependence = Function::kOffsetsPointer});
}

// A negative zero is less than a positive one. If either is a NaN, this gives the second.
template <bool kIsMaximum, class F>
F extreme(F a, F b) {
  using Bits = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;
  const auto chosen = std::bit_cast<Bits>((kIsMaximum ? a > b : a < b) ? a : b);
  const auto equal = std::bit_cast<Bits>(a == b ? a : std::bit_cast<F>(chosen));
  return std::bit_cast<F>(kIsMaximum ? chosen & equal : chosen | equal);
}

// The builder makes the other comparisons of these, by swapping and negating.
template <class F>
void add_floats(Functions& functions) {
  const auto sum = [](F a, F b) { return a + b; };
  const auto difference = [](F a, F b) { return a - b; };
  const auto product = [](F a, F b) { return a * b; };
  const auto ratio = [](F a, F b) { return a / b; };
  define(functions, "addf", with_uniform_operands(sum, foldable(sum)));
  define(functions, "subf", with_uniform_operands(difference, vectorized(difference)));
  define(functions, "mulf", with_uniform_operands(product, vectorized(product)));
  define(functions, "divf", with_uniform_operands(ratio, vectorized(ratio)));
  define(functions, "remf", lane_by_lane([](F a, F b) { return std::fmod(a, b); }));
  define(functions, "fma", vectorized([](F a, F b, F c) { return std::fma(a, b, c); }));
  define(functions, "minnumf", foldable([](F a, F b) { return std::isnan(b) ? a : extreme<false>(a, b); }));
  define(functions, "maxnumf", foldable([](F a, F b) { return std::isnan(b) ? a : extreme<true>(a, b); }));
  define(functions, "minimumf", foldable([](F a, F b) { return std::isnan(a) ? a : extreme<false>(a, b); }));
  define(functions, "maximumf", foldable([](F a, F b) { return std::isnan(a) ? a : extreme<true>(a, b); }));
  define(functions, "negf", vectorized([](F a) { return -a; }));
  define(functions, "absf", vectorized([](F a) { return std::abs(a); }));
  define(functions, "sqrt", vectorized([](F a) { return std::sqrt(a); }));
  define(functions, "rsqrt", vectorized([](F a) { return 1 / std::sqrt(a); }));
  define(functions, "floor", vectorized([](F a) { return std::floor(a); }));
  define(functions, "ceil", vectorized([](F a) { return std::ceil(a); }));
  define(functions, "oeq", vectorized([](F a, F b) { return a == b; }));
  define(functions, "une", vectorized([](F a, F b) { return a != b; }));
  define(functions, "olt", vectorized([](F a, F b) { return a < b; }));
  define(functions, "ole", vectorized([](F a, F b) { return a <= b; }));
  define(functions, "one", lane_by_lane([](F a, F b) { return std::islessgreater(a, b); }));
  define(functions, "uno", vectorized([](F a, F b) { return std::isunordered(a, b); }));
}

template <bool kIsCosine>
void sines(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count, int64_t /*immediate*/) {
  const auto* angles = static_cast<const float*>(a);
  unsigned is_large = 0;
  for (size_t lane = 0; lane < count; ++lane) {
    is_large |= std::abs(angles[lane]) < math::kLargestAngle ? 0U : 1U;
  }
  if (is_large != 0) {
    std::transform(angles, angles + count, static_cast<float*>(result), [](float angle) {
      const bool is_small = std::abs(angle) < math::kLargestAngle;
      return is_small ? math::sine<kIsCosine>(angle) : (kIsCosine ? std::cos(angle) : std::sin(angle));
    });
    return;
  }
  KEEL_INDEPENDENT_LANES
  for (size_t lane = 0; lane < count; ++lane) {
    static_cast<float*>(result)[lane] = math::sine<kIsCosine>(angles[lane]);
  }
}

void add_vector_math(Functions& functions) {
  define(functions, "exp", vectorized([](float a) { return math::exp(a); }));
  define(functions, "exp2", vectorized([](float a) { return math::exp2(a); }));
  define(functions, "log", vectorized([](float a) { return math::log(a); }));
  define(functions, "log2", vectorized([](float a) { return math::log2(a); }));
  define(functions, "tanh", vectorized([](float a) { return math::tanh(a); }));
  define(functions, "erf", vectorized([](float a) { return math::erf(a); }));
  define(functions, "sin", {.loop = Vectorized<sines<false>>::best(), .result = Type::kF32, .operands = {Type::kF32}});
  define(functions, "cos", {.loop = Vectorized<sines<true>>::best(), .result = Type::kF32, .operands = {Type::kF32}});
}

// An atomic addition needs one function from old lanes to new ones.
template <class Format>
void add_small_sum(Functions& functions, Type type) {
  Function sum =
      vectorized([](uint16_t a, uint16_t b) { return Format::encode(Format::decode(a) + Format::decode(b)); });
  sum.result = type;
  sum.operands = {type, type};
  define(functions, "addf", sum);
}

}  // namespace

void add_arithmetic(Functions& functions) {
  add_bitwise<uint8_t>(functions);
  add_bitwise<uint16_t>(functions);
  add_bitwise<uint32_t>(functions);
  add_bitwise<uint64_t>(functions);
  for (const char* name : {"andi", "ori", "xori"}) {
    Function on_masks = functions.at({name, Type::kI8});
    on_masks.result = Type::kI1;
    on_masks.operands = {Type::kI1, Type::kI1};
    define(functions, name, on_masks);
  }
  add_integers<uint32_t>(functions);
  add_integers<uint64_t>(functions);
  add_floats<float>(functions);
  add_floats<double>(functions);
  add_vector_math(functions);
  add_small_sum<Half>(functions, Type::kF16);
  add_small_sum<BFloat16>(functions, Type::kBF16);
}

}  // namespace keel::machine
