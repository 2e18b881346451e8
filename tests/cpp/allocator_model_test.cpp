// Random programs against a model of what may touch which bytes. KEEL_TEST_OPERATIONS makes the run longer.

#include <cstring>
#include <random>
#include <thread>

#include "allocator_fixture.h"

namespace keel::test {
namespace {

using memory::Block;

constexpr int kStreams = 4;
constexpr memory::PoolId kPool = 1;

struct Variant {
  const char* name;
  const char* settings;
  bool virtual_memory = true;
};

// NOLINTBEGIN(modernize-use-designated-initializers): a table reads better in columns.
// clang-format off
constexpr auto kVariants = std::to_array<Variant>({
    {"Compact", ""},
    {"CompactInSegments", "", false},
    {"CompactLazyAndCapped", "multi_stream_lazy_reclaim:True,per_process_memory_fraction:0.6"},
    {"Cuda", "policy:cuda"},
    {"CudaCollecting", "policy:cuda,max_split_size_mb:24,garbage_collection_threshold:0.4,per_process_memory_fraction:0.8"},
    {"CudaExpandable", "policy:cuda,expandable_segments:True,large_segment_size_mb:13"},
    {"CudaAllAtOnce", "policy:cuda,expandable_segments:True,max_split_size_mb:20,garbage_collection_threshold:0.4,"
                      "per_process_memory_fraction:0.9,roundup_power2_divisions:4,throw_on_cudamalloc_oom:True"},
    {"Ascend", "policy:ascend,multi_stream_lazy_reclaim:True,max_split_size_mb:32"},
    {"AscendExpandable", "policy:ascend,expandable_segments:True,base_addr_aligned_kb:3"},
    {"AscendGigabytePages", "policy:ascend,page_size:1g"},
});
// clang-format on
// NOLINTEND(modernize-use-designated-initializers)

std::ostream& operator<<(std::ostream& out, const Variant& variant) { return out << variant.name; }

class Model {
 public:
  Model(const Variant& variant, uint64_t seed)
      : random_(seed), driver_(fake_driver(variant.virtual_memory)), allocator_(device_, config_of(variant.settings)) {
    allocator_.use_pool(kPool, {.use_on_oom = true});
    FakeDevice& fake = FakeDevice::of(device_);
    fake.should_fail = [this] { return failing_ && one_in(40); };
    fake.on_release = [this](uintptr_t address, size_t size) { expect_unused(address, size, -1); };
  }

  void step() {
    const uint64_t choice = random_() % 100;
    if (choice < 35) {
      allocate();
    } else if (choice < 70) {
      free();
    } else if (choice < 78) {
      record_stream();
    } else if (choice < 88) {
      ++fake(any_stream()).queued;
    } else if (choice < 99 || !one_in(10)) {
      FakeStream& stream = fake(any_stream());
      stream.finished += random_() % (stream.queued - stream.finished + 1);
    } else {
      attempt([this] { allocator_.empty_cache(); });
    }
    allocator_.check_invariants();
    ASSERT_EQ(allocator_.stats().all.reserved_bytes.current(), FakeDevice::of(device_).used);
    ASSERT_EQ(allocator_.stats().all.allocation.current(), live_.size());
  }

  void expect_no_leak() {
    failing_ = false;
    while (!live_.empty()) {
      free();
    }
    allocator_.drop_pool(kPool);
    allocator_.empty_cache();
    EXPECT_EQ(FakeDevice::of(device_).used, 0);
    EXPECT_EQ(allocator_.stats().all.active.current(), 0);
  }

 private:
  struct Use {
    Block* block;
    uintptr_t begin;
    uintptr_t end;
    int owner;
    std::array<bool, kStreams> recorded{};
    std::array<uint64_t, kStreams> queued_at_free{};
  };

  bool one_in(uint64_t count) { return random_() % count == 0; }
  int any_stream() { return static_cast<int>(random_() % kStreams); }
  FakeStream& fake(int stream) { return FakeStream::of(device_.stream(stream)); }

  static void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the checks after each step show that nothing broke.
    }
  }

  void allocate() {
    const size_t bytes = 1 + (random_() % (size_t{1} << (10 + (random_() % 17))));
    const int owner = one_in(2) ? 0 : any_stream();
    attempt([&] {
      Block* block = allocator_.allocate(bytes, device_.stream(owner), one_in(30) ? kPool : 0);
      EXPECT_GE(block->size, bytes);
      expect_unused(block->address, block->size, owner);
      live_.push_back({.block = block, .begin = block->address, .end = block->end(), .owner = owner});
    });
  }

  void free() {
    if (live_.empty()) {
      return;
    }
    std::swap(live_[random_() % live_.size()], live_.back());
    Use& use = freed_.emplace_back(live_.back());
    live_.pop_back();
    for (int stream = 0; stream < kStreams; ++stream) {
      use.queued_at_free[stream] = fake(stream).queued;
    }
    allocator_.free(use.block);
  }

  void record_stream() {
    if (!live_.empty()) {
      Use& use = live_[random_() % live_.size()];
      const int stream = any_stream();
      use.recorded[stream] = stream != use.owner;
      allocator_.record_stream(use.block, device_.stream(stream));
    }
  }

  // Whether a stream may still be using freed memory in a way that `taker` is not ordered after.
  bool is_busy(const Use& use, int taker) {
    for (int stream = 0; stream < kStreams; ++stream) {
      if (fake(stream).finished < use.queued_at_free[stream] && (taker != use.owner || use.recorded[stream])) {
        return true;
      }
    }
    return false;
  }

  void expect_unused(uintptr_t address, size_t size, int taker) {
    const auto overlaps = [&](const Use& use) { return use.begin < address + size && address < use.end; };
    EXPECT_TRUE(std::ranges::none_of(live_, overlaps)) << "memory of a live block was taken";
    std::erase_if(freed_, [&](const Use& use) { return !is_busy(use, -1); });
    EXPECT_TRUE(std::ranges::none_of(freed_, [&](const Use& use) { return overlaps(use) && is_busy(use, taker); }))
        << "memory was taken before its uses ended";
  }

  std::mt19937_64 random_;
  bool failing_ = true;
  std::vector<Use> live_;
  std::vector<Use> freed_;
  Driver driver_;
  Device device_{driver_, options(256 * kMiB), 0};
  memory::Allocator allocator_;
};

class AnyAllocator : public ::testing::TestWithParam<Variant> {};

TEST_P(AnyAllocator, KeepsItsPromisesWhileStreamsFinishInAnyOrderAndTheDriverFails) {
  constexpr int kSteps = 2000;
  const char* operations = std::getenv("KEEL_TEST_OPERATIONS");  // NOLINT(concurrency-mt-unsafe)
  const int runs = operations != nullptr ? std::stoi(operations) / kSteps / static_cast<int>(kVariants.size()) : 3;
  for (int seed = 0; seed < runs; ++seed) {
    Model model(GetParam(), seed);
    for (int step = 0; step < kSteps; ++step) {
      model.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    model.expect_no_leak();
  }
}

// The streams write to their blocks, so TSan sees any reuse that is not ordered.
TEST_P(AnyAllocator, ServesThreadsWithRealStreams) {
  KeelDriver table = static_cast<const KeelDriver&>(host_driver());
  table.virtual_memory = GetParam().virtual_memory ? table.virtual_memory : nullptr;
  const Driver driver(table);
  Device device(driver, options(16 * kGiB), 0);
  memory::Allocator allocator(device, config_of(GetParam().settings));
  const auto work = [&](int id) {
    std::mt19937 random(id);
    Stream& stream = device.stream(id);
    Stream& helper = device.stream(kStreams);
    for (int step = 0; step < 500; ++step) {
      Block* block = allocator.allocate(1 + (random() % (3 * kMiB)), stream);
      const auto write = [data = block->data()] { std::memset(data, 1, memory::kGranule); };
      queue(stream, write);
      if (step % 5 == 0) {
        helper.wait(stream);
        queue(helper, write);
        allocator.record_stream(block, helper);
      }
      allocator.free(block);
      if (step % 200 == 0) {
        allocator.empty_cache();
      }
    }
  };
  {
    std::array<std::jthread, kStreams> threads;
    for (int id = 0; id < kStreams; ++id) {
      threads[id] = std::jthread(work, id);
    }
  }
  allocator.empty_cache();
  allocator.check_invariants();
  EXPECT_EQ(device.free_memory(), 16 * kGiB);
}

INSTANTIATE_TEST_SUITE_P(, AnyAllocator, ::testing::ValuesIn(kVariants), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace keel::test
