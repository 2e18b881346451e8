#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

// The float functions that kernels spend their time in, without calls or branches, so that loops over them vectorise.
// Each is within 3 units in the last place, as CUDA's are. The polynomials are Chebyshev interpolants or Taylor series.
#include "machine/types.h"

namespace keel::machine::math {

template <class Real, class... Rest>
Real polynomial(Real x, Real constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return constant + (x * polynomial(x, rest...));
  }
}

// Adding this rounds a small float to an integer, which is left in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;

// A NaN passes through.
inline float clamp(float x, float lowest, float highest) {
  const float raised = x < lowest ? lowest : x;
  return raised > highest ? highest : raised;
}

// Returns e^rest * 2^n, where `rounded` is n + kRounder. Two factors reach the subnormals and infinity.
inline float scaled_exp(float rest, float rounded) {
  const float power = polynomial(rest, 1.F, 1.F, 0.5F, 0.166665763F, 0.0416665561F, 0.008363178F, 0.00139261817F);
  const auto n = static_cast<int32_t>(std::bit_cast<uint32_t>(rounded) - std::bit_cast<uint32_t>(kRounder));
  const auto two_to = [](int32_t k) { return std::bit_cast<float>(static_cast<uint32_t>(k + 127) << 23U); };
  // Masked scores give many zeros, and some CPUs are slow to round a subnormal to one.
  return power * two_to(n / 2) * (n < -150 ? 0 : two_to(n - (n / 2)));
}

inline float exp(float x) {
  x = clamp(x, -105, 89);
  const float rounded = (x * std::numbers::log2e_v<float>)+kRounder;
  const float n = rounded - kRounder;
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  return scaled_exp((x - (n * 0.693359375F)) + (n * 2.12194440e-4F), rounded);  // The two constants make ln 2.
}

inline float exp2(float x) {
  x = clamp(x, -152, 129);
  const float rounded = x + kRounder;
  return scaled_exp((x - (rounded - kRounder)) * std::numbers::ln2_v<float>, rounded);
}

// Returns n * per_octave + ln(m) * per_nat, where x is m * 2^n and m is near 1.
inline float logarithm(float x, float per_octave, float per_nat) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool is_subnormal = x < std::numeric_limits<float>::min();
  const auto bits = std::bit_cast<uint32_t>(is_subnormal ? x * 0x1p23F : x);
  const int32_t n =
      shift_right(static_cast<int32_t>(bits - std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2)), 23);
  const auto m = std::bit_cast<float>(bits - (static_cast<uint32_t>(n) << 23U));
  const float s = (m - 1) / (m + 1);
  const float near = (2 * s) + (s * s * s * polynomial(s * s, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9));
  const float result = (static_cast<float>(n - (is_subnormal ? 23 : 0)) * per_octave) + (near * per_nat);
  const float outside = x == 0 ? -kInfinity : std::numeric_limits<float>::quiet_NaN();
  return x == kInfinity ? x : (x > 0 ? result : outside);
}

inline float log(float x) { return logarithm(x, std::numbers::ln2_v<float>, 1); }
inline float log2(float x) { return logarithm(x, 1, std::numbers::log2e_v<float>); }

inline float tanh(float x) {
  const float size = std::abs(x);
  const float u = x * x;
  const float near =
      size + (size * u * polynomial(u, -0.333333313F, 0.133329153F, -0.0538739488F, 0.0211109594F, -0.00626911968F));
  const float far = 1 - (2 / (exp(2 * clamp(size, 0, 10)) + 1));
  return std::copysign(size < 0.6F ? near : far, x);
}

inline float erf(float x) {
  const float size = std::abs(x);
  const float near = size * polynomial(x * x, 1.12837911F, -0.37612626F, 0.112835944F, -0.0268542115F, 0.00518908724F,
                                       -0.00080168643F, 7.87587487e-05F);
  const float complement =
      polynomial(clamp(size, 1, 4) - 2.5F, 0.000406952022F, -0.00217818026F, 0.00544570247F, -0.00835182425F,
                 0.00862251408F, -0.00610891636F, 0.00279777893F, -0.000560654385F, -0.00025899912F, 0.000270835997F,
                 -8.09334233e-05F, -1.78376249e-05F, 1.56674851e-05F, -4.87990064e-07F, -8.83796645e-07F);
  const float far = size > 3.9F ? 1 : 1 - complement;
  return std::copysign(size < 1 ? near : far, x);
}

// Beyond this, an angle needs more digits of pi than sine() has.
inline constexpr float kLargestAngle = 1e6;

// Returns the sine, or else the cosine, by taking out a multiple of pi.
template <bool kIsCosine>
float sine(float x) {
  constexpr double kWideRounder = 0x1.8p52;
  constexpr double kHalfTurn = kIsCosine ? 0.5 : 0;
  const double rounded = (x * std::numbers::inv_pi) + kHalfTurn + kWideRounder;
  const double turns = rounded - kWideRounder - kHalfTurn;
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  const double r = (x - (turns * 0x1.921fb54p1)) - (turns * 0x1.10b4611a62633p-29);  // The two constants make pi.
  const double result =
      r * polynomial(r * r, 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800);
  return static_cast<float>(
      std::bit_cast<double>(std::bit_cast<uint64_t>(result) ^ (std::bit_cast<uint64_t>(rounded) << 63U)));
}

}  // namespace keel::machine::math
