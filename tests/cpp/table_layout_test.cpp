// Drivers that are already built depend on these numbers. A release may add to them, and may change none.

#include <gtest/gtest.h>
#include <keel/driver.h>

#include <vector>

namespace keel::test {
namespace {

using Offsets = std::vector<size_t>;

template <class Struct, class... Fields>
Offsets offsets_of(Fields Struct::*... fields) {
  const Struct value{};
  const auto start = reinterpret_cast<uintptr_t>(&value);
  return {reinterpret_cast<uintptr_t>(&(value.*fields)) - start...};
}

// Of `count` pointers, one after the other.
Offsets pointers_from(size_t first, size_t count) {
  Offsets offsets;
  while (offsets.size() < count) {
    offsets.push_back(first + (offsets.size() * sizeof(void*)));
  }
  return offsets;
}

TEST(TableLayout, TheDriversFieldsStayWhereTheyAre) {
  using D = KeelDriver;
  EXPECT_EQ(offsets_of(&D::struct_size, &D::major, &D::minor, &D::name, &D::capabilities), (Offsets{0, 8, 10, 16, 24}));
  EXPECT_EQ(
      offsets_of(&D::last_error, &D::device_count, &D::device_open, &D::device_close, &D::device_describe,
                 &D::device_free_memory, &D::memory_allocate, &D::memory_free, &D::pinned_allocate, &D::pinned_free,
                 &D::stream_create, &D::stream_destroy, &D::stream_query, &D::stream_synchronize, &D::stream_wait_event,
                 &D::stream_call, &D::event_create, &D::event_destroy, &D::event_record, &D::event_query,
                 &D::event_synchronize, &D::event_elapsed, &D::copy, &D::copy_async, &D::virtual_memory,
                 &D::pinned_virtual_memory, &D::symmetric, &D::stream_native, &D::upload_rows),
      pointers_from(32, 29));
}

TEST(TableLayout, TheExtensionsFieldsStayWhereTheyAre) {
  using V = KeelVirtualMemory;
  using S = KeelSymmetric;
  EXPECT_EQ(offsets_of(&V::struct_size, &V::range_reserve, &V::range_free, &V::page_create, &V::page_destroy,
                       &V::page_map, &V::page_unmap),
            pointers_from(0, 7));
  EXPECT_EQ(offsets_of(&S::struct_size, &S::allocate, &S::free, &S::window_open, &S::window_close, &S::window_address,
                       &S::window_alive, &S::put, &S::get, &S::signal, &S::wait),
            pointers_from(0, 11));
}

TEST(TableLayout, TheArgumentsFieldsStayWhereTheyAre) {
  using O = KeelOptions;
  using I = KeelDeviceInfo;
  using T = KeelTeam;
  using P = KeelPatience;
  EXPECT_EQ(offsets_of(&O::struct_size, &O::device_count, &O::device_memory), (Offsets{0, 8, 16}));
  EXPECT_EQ(
      offsets_of(&I::struct_size, &I::name, &I::total_memory, &I::page_granularity, &I::lock_limit, &I::block_padding),
      (Offsets{0, 8, 136, 144, 152, 160}));
  EXPECT_EQ(offsets_of(&T::struct_size, &T::rank, &T::size, &T::world_ranks, &T::gather, &T::context),
            (Offsets{0, 8, 12, 16, 24, 32}));
  EXPECT_EQ(offsets_of(&P::keep_waiting, &P::payload, &P::size), pointers_from(0, 3));
}

TEST(TableLayout, ConstantsKeepTheirValues) {
  using Values = std::vector<uint64_t>;
  EXPECT_EQ(KEEL_DRIVER_MAJOR, 1);
  EXPECT_EQ((Values{KEEL_OK, KEEL_NOT_READY, KEEL_OUT_OF_MEMORY, KEEL_INVALID_ARGUMENT, KEEL_FAILED}),
            (Values{0, 1, 2, 3, 4}));
  EXPECT_EQ((Values{KEEL_HOST_ADDRESSABLE, KEEL_SYMMETRIC_ACROSS_MACHINES}), (Values{1, 2}));
  EXPECT_EQ((Values{KEEL_HOST_TO_DEVICE, KEEL_DEVICE_TO_HOST, KEEL_DEVICE_TO_DEVICE}), (Values{0, 1, 2}));
  EXPECT_EQ((Values{KEEL_SIGNAL_SET, KEEL_SIGNAL_ADD, KEEL_AWAIT_EQUAL, KEEL_AWAIT_TAKE}), (Values{0, 1, 0, 1}));
}

}  // namespace
}  // namespace keel::test
