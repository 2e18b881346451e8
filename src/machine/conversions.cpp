// The conversions between lanes' types. The builder chains them for the pairs that have none.

#include <limits>

#include "machine/loops.h"
#include "machine/small_floats.h"

#if KEEL_HAS_X86_LEVELS
#include <immintrin.h>
#endif

namespace keel::machine {
namespace {

Function& add_conversion(Functions& functions, std::string_view how, Function function) {
  function.dependence = Function::kConverts;
  return define(functions, conversion_to(function.result, how), function);
}

Function with_types(Function function, Type from, Type to) {
  function.operands = {from};
  function.result = to;
  return function;
}

template <class Integer>
constexpr std::string_view kSign = std::is_signed_v<Integer> ? "signed" : "unsigned";

// PTX saturates. A NaN gives zero, or only the highest bit if either type has 64 bits.
template <class Integer, class Float>
Integer saturated(Float value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr Float kEnd = 2 * static_cast<Float>(two_to<Integer>(Limits::digits - 1));
  constexpr auto kLowest = static_cast<Float>(Limits::min());
  const Float raised = value > kLowest ? value : (std::isnan(value) ? 0 : kLowest);
  const auto inside = static_cast<Integer>(raised < kEnd ? raised : 0);
  if (std::max(sizeof(Integer), sizeof(Float)) == 8 && std::isnan(value)) {
    return static_cast<Integer>(std::numeric_limits<std::make_signed_t<Integer>>::min());
  }
  return raised < kEnd ? inside : Limits::max();
}

template <class Integer, class... Others>
void add_from_integer(Functions& functions) {
  const auto add_resize = [&]<class Other>(Other) {
    if constexpr (sizeof(Other) > sizeof(Integer) || (sizeof(Other) < sizeof(Integer) && std::is_signed_v<Integer>)) {
      add_conversion(functions, kSign<Integer>, vectorized([](Integer a) { return static_cast<Other>(a); })).rule =
          std::is_signed_v<Integer> ? rules::resize_signed : rules::resize_unsigned;
    }
  };
  (add_resize(Others()), ...);
  if constexpr (sizeof(Integer) >= 4) {
    add_conversion(functions, kSign<Integer>, vectorized([](Integer a) { return static_cast<float>(a); }));
    add_conversion(functions, kSign<Integer>, lane_by_lane([](Integer a) { return static_cast<double>(a); }));
  }
  if constexpr (sizeof(Integer) >= 2) {
    add_conversion(functions, kSign<Integer>, vectorized([](float a) { return saturated<Integer>(a); }));
    add_conversion(functions, kSign<Integer>, lane_by_lane([](double a) { return saturated<Integer>(a); }));
  }
}

template <class... Integers>
void add_integer_conversions(Functions& functions) {
  (add_from_integer<Integers, Integers...>(functions), ...);
  (add_from_integer<std::make_signed_t<Integers>, Integers...>(functions), ...);
}

template <class Format>
void add_small_float(Functions& functions, Type type) {
  using Bits = Format::Bits;
  add_conversion(functions, "nearest",
                 with_types(vectorized([](Bits a) { return Format::decode(a); }), type, Type::kF32));
  add_conversion(functions, "nearest",
                 with_types(vectorized([](float a) { return Format::encode(a); }), Type::kF32, type));
  add_conversion(functions, "truncated",
                 with_types(lane_by_lane([](float a) { return Format::template encode<true>(a); }), Type::kF32, type));
}

#if KEEL_HAS_X86_LEVELS
// Every CPU with AVX2 has instructions for halves, and compilers do not find them.
[[gnu::target("avx2,f16c")]] void widen_halves(void* result, const void* a, const void* /*b*/, const void* /*c*/,
                                               size_t count, int64_t /*immediate*/) {
  auto* to = static_cast<float*>(result);
  const auto* from = static_cast<const uint16_t*>(a);
  for (; count >= 8; count -= 8, to += 8, from += 8) {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  std::transform(from, from + count, to, Half::decode);
}

[[gnu::target("avx2,f16c")]] void narrow_to_halves(void* result, const void* a, const void* /*b*/, const void* /*c*/,
                                                   size_t count, int64_t /*immediate*/) {
  auto* to = static_cast<uint16_t*>(result);
  const auto* from = static_cast<const float*>(a);
  for (; count >= 8; count -= 8, to += 8, from += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
  }
  std::transform(from, from + count, to, Half::encode<false>);
}
#endif

}  // namespace

void add_conversions(Functions& functions) {
  add_integer_conversions<uint8_t, uint16_t, uint32_t, uint64_t>(functions);
  add_small_float<Half>(functions, Type::kF16);
  add_small_float<BFloat16>(functions, Type::kBF16);
  add_small_float<Float8E4M3>(functions, Type::kF8E4M3);
  add_small_float<Float8E5M2>(functions, Type::kF8E5M2);
  add_conversion(functions, "nearest", vectorized([](float a) { return static_cast<double>(a); }));
  add_conversion(functions, "nearest", vectorized([](double a) { return static_cast<float>(a); }));
  add_conversion(functions, "odd", lane_by_lane([](double a) { return round_to_odd(a); }));
  define(functions, "e2m1", vectorized([](uint8_t a) { return decode_e2m1(a); }));
  define(functions, "e8m0", vectorized([](uint8_t a) { return decode_e8m0(a); }));
#if KEEL_HAS_X86_LEVELS
  if (has_avx2()) {
    functions.at({conversion_to(Type::kF32, "nearest"), Type::kF16}).loop = widen_halves;
    functions.at({conversion_to(Type::kF16, "nearest"), Type::kF32}).loop = narrow_to_halves;
  }
#endif
}

}  // namespace keel::machine
