#include "machine/tile.h"

#include <algorithm>
#include <cstring>

#include "machine/strided.h"
#include "machine/vectorize.h"

namespace keel::machine {
namespace {

// Each bit doubles the lanes that are done.
template <class Lane>
void write_linear(std::byte* to, const Linear* linear, int bits) {
  auto* lanes = reinterpret_cast<Lane*>(to);
  lanes[0] = static_cast<Lane>(linear->base);
  for (int bit = 0; bit < bits; ++bit) {
    const size_t done = two_to(bit);
    const auto step = static_cast<Lane>(linear->steps[bit]);
    KEEL_INDEPENDENT_LANES
    for (size_t lane = 0; lane < done; ++lane) {
      lanes[done + lane] = lanes[lane] + step;
    }
  }
}

}  // namespace

Linear Linear::identity(int bits) {
  Linear linear;
  for (int bit = 0; bit < bits; ++bit) {
    linear.steps[bit] = two_to<int64_t>(bit);
  }
  linear.measure(bits);
  return linear;
}

int64_t Linear::at(size_t lane) const {
  int64_t sum = base;
  for (; lane != 0; lane &= lane - 1) {
    sum += steps[std::countr_zero(lane)];
  }
  return sum;
}

void Linear::measure(int bits) {
  int64_t negative = 0;
  int64_t all = 0;
  uint64_t set_bits = 0;
  for (int bit = 0; bit < bits; ++bit) {
    negative += std::min<int64_t>(steps[bit], 0);
    all += steps[bit];
    set_bits |= static_cast<uint64_t>(steps[bit]);
  }
  below = negative;
  above = all - negative;
  alignment = static_cast<int8_t>(std::countr_zero(set_bits));
  for (row_bits = bits > 0 ? 1 : 0; row_bits < bits && steps[row_bits] == 2 * steps[row_bits - 1];) {
    ++row_bits;
  }
}

int64_t Tile::at(size_t lane) const {
  if (form != kDense) {
    return form == kUniform ? linear.base : linear.at(lane);
  }
  return with_size(
      size, [&]<class Lane>(Lane) -> int64_t { return reinterpret_cast<const std::make_signed_t<Lane>*>(data)[lane]; });
}

void Tile::assign(const Tile& other) {
  origin = other.origin;
  if (other.form == kUniform) {
    set_uniform(other.value());
  } else if (other.form == kLinear) {
    linear = other.linear;
    set_linear();
  } else {
    if (other.data != buffer) {
      std::memcpy(buffer, other.data, bytes());
    }
    set_dense();
  }
}

void Tile::write_out() {
  if (form == kUniform) {
    fill(buffer, &linear.base, count(), size);
  } else {
    with_size(size, [this]<class Lane>(Lane) { call_vectorized<write_linear<Lane>>(buffer, &linear, int{bits}); });
  }
  data = buffer;
}

}  // namespace keel::machine
