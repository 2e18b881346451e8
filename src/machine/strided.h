#pragma once

#include "machine/tile.h"

// Copies between consecutive lanes and places that are linear in the lane's number.
namespace keel::machine {

// The rows of places that have been measured.
struct Rows {
  Rows(const Linear& places, int bits)
      : places(places), bits(bits), stride(bits > 0 ? places.steps[0] : 0), row_bits(places.row_bits) {}

  size_t length() const { return two_to(row_bits); }

  // Calls visit(lane, place) for the start of each row.
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (row_bits == bits) {
      return visit(0, places.base);
    }
    std::array<int64_t, kMostBits + 1> carries;  // These are the moves to the next row, by the bit that becomes set.
    int64_t lower = 0;
    for (int bit = row_bits; bit < bits; ++bit) {
      carries[bit] = places.steps[bit] - lower;
      lower += places.steps[bit];
    }
    carries[bits] = 0;
    int64_t place = places.base;
    for (size_t lane = 0; shift_right(lane, bits) == 0; place += carries[std::countr_zero(lane)]) {
      visit(lane, place);
      lane += length();
    }
  }

  const Linear& places;
  const int bits;
  const int64_t stride;
  const int row_bits;
};

void fill(std::byte* to, const void* lane, size_t count, int size);

// Strides and places count bytes.
void gather_row(std::byte* to, uintptr_t from, int64_t stride, size_t count, int size);
void scatter_row(uintptr_t to, int64_t stride, const std::byte* from, size_t count, int size);
void gather_linear(std::byte* to, const Linear& addresses, int bits, int size);

}  // namespace keel::machine
