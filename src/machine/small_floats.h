#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

// The floating-point formats that are narrower than float, converted as PTX's cvt does. The code has no branches, so
// that loops over it vectorise.
namespace keel::machine {

// `kLargest` encodes the largest finite value. A saturating format rounds everything beyond to that.
template <class Storage, unsigned kFractionBits, int kBias, uint32_t kLargest, bool kHasInfinity, bool kSaturates>
struct SmallFloat {
  using Bits = Storage;

  static constexpr unsigned kDropped = 23 - kFractionBits;
  static constexpr unsigned kSignShift = 32 - (8 * sizeof(Bits));
  static constexpr uint32_t kMagnitude = 0x7fffffffU >> kSignShift;
  static constexpr uint32_t kRebias = (127U - kBias) << 23U;
  static constexpr uint32_t kInfinity = 0x7f800000;
  static constexpr bool kHasOwnSubnormals = kBias != 127;

  // This is the value of a subnormal's last bit.
  static constexpr float kUnit = kHasOwnSubnormals ? std::bit_cast<float>((128U - kBias - kFractionBits) << 23U) : 1;

  static float decode(Bits bits) {
    const uint32_t all = bits;
    if constexpr (!kHasOwnSubnormals) {
      return std::bit_cast<float>(all << 16U);
    }
    const uint32_t magnitude = all & kMagnitude;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * kUnit);
    uint32_t wide = magnitude >> kFractionBits == 0 ? subnormal : (magnitude << kDropped) + kRebias;
    wide = magnitude > kLargest ? kInfinity | (magnitude << kDropped) : wide;
    return std::bit_cast<float>(wide | ((all & ~kMagnitude) << kSignShift));
  }

  template <bool kTruncates = false>
  static Bits encode(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffffU;
    const uint32_t bias_to_even = kTruncates ? 0 : (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1U);
    uint32_t narrow = (magnitude - kRebias + bias_to_even) >> kDropped;
    if constexpr (kHasOwnSubnormals) {
      constexpr uint32_t kSmallestNormal = kRebias + (1U << 23U);
      const float units = std::bit_cast<float>(std::min(magnitude, kSmallestNormal)) / kUnit;
      const float rounded = kTruncates ? units : (units + 0x1p23F) - 0x1p23F;
      narrow = magnitude < kSmallestNormal ? static_cast<int32_t>(rounded) : narrow;
    }
    const bool may_be_infinite = kTruncates ? kHasInfinity && magnitude == kInfinity : !kSaturates;
    narrow = std::min(narrow, may_be_infinite ? kLargest + 1 : kLargest) | ((all >> kSignShift) & ~kMagnitude);
    return static_cast<Bits>(magnitude > kInfinity ? kMagnitude : narrow);
  }
};

using Half = SmallFloat<uint16_t, 10, 15, 0x7bff, true, false>;
using BFloat16 = SmallFloat<uint16_t, 7, 127, 0x7f7f, true, false>;
using Float8E4M3 = SmallFloat<uint8_t, 3, 7, 0x7e, false, true>;
using Float8E5M2 = SmallFloat<uint8_t, 2, 15, 0x7b, true, true>;

// The low four bits hold the value.
inline float decode_e2m1(uint8_t bits) {
  const uint32_t magnitude = bits & 7U;
  const uint32_t wide = magnitude < 2 ? magnitude * (126U << 23U) : (magnitude << 22U) + (126U << 23U);
  return std::bit_cast<float>(wide | ((bits & 8U) << 28U));
}

// A microscaling format's scale is a power of two.
inline float decode_e8m0(uint8_t bits) {
  return std::bit_cast<float>((uint32_t{bits} << 23U) | (bits == 0 || bits == 0xff ? 1U << 22U : 0));
}

// Rounding to odd first lets a double reach a narrower format with one rounding in effect.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | (nearest != value ? 1U : 0U));
}

}  // namespace keel::machine
