#include "memory/replay.h"

#include <set>
#include <utility>

#include "memory/allocator.h"
#include "memory/empty_driver.h"
#include "runtime/error.h"

namespace keel::memory::replay {
namespace {

constexpr size_t kStep = 2 * kMiB;
constexpr size_t kUnlimited = 16384 * kGiB;

// A snapshot does not give its device's size. This matters only through the length of expandable ranges.
constexpr size_t kRecordedCapacity = 64 * kGiB;

class Replayer {
 public:
  Replayer(const Config& config, size_t capacity) : empty_(capacity), allocator_(empty_.device(), config) {}

  std::deque<uintptr_t>& next_addresses() { return empty_.next_addresses(); }
  const std::vector<uintptr_t>& addresses() const { return addresses_; }
  Usage usage() const { return allocator_.stats().all; }

  void restore(const SegmentInfo& segment) {
    for (Block* block : allocator_.restore(segment)) {
      add(block);
    }
  }

  void play(Steps steps) {
    for (const Step& step : steps) {
      if (step.size == Step::kEmptyCache) {
        allocator_.empty_cache();
      } else if (step.size == Step::kFree) {
        free(step.block);
      } else {
        allocate(step);
      }
    }
  }

 private:
  void allocate(const Step& step) {
    if (step.pool != 0 && pools_.insert(step.pool).second) {
      allocator_.use_pool(step.pool);
    }
    const auto stream = static_cast<int>(static_cast<uint64_t>(step.stream) % Device::kMaxStreams);
    add(allocator_.allocate(step.size, empty_.device().stream(stream), step.pool));
  }

  void add(Block* block) {
    blocks_.push_back(block);
    addresses_.push_back(block->address);
  }

  void free(size_t index) {
    if (index >= blocks_.size() || blocks_[index] == nullptr) {
      throw Error("the replay frees allocation ", index, ", which is not live");
    }
    allocator_.free(std::exchange(blocks_[index], nullptr));
  }

  EmptyDevice empty_;
  Allocator allocator_;
  std::set<int64_t> pools_;
  std::vector<Block*> blocks_;
  std::vector<uintptr_t> addresses_;
};

}  // namespace

bool fits(Steps steps, const Config& config, size_t capacity) {
  try {
    Replayer(config, capacity).play(steps);
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

Outcome run(Steps steps, const Config& config) {
  Replayer player(config, kUnlimited);
  player.play(steps);
  const size_t peak_reserved = player.usage().reserved_bytes.peak();

  size_t too_small = round_down(std::max<size_t>(player.usage().requested_bytes.peak(), 1) - 1, kStep);
  size_t enough = round_up(peak_reserved, kStep);
  // The peak fits unless a memory fraction, or a limit on addresses, gets in the way.
  while (enough != 0 && !fits(steps, config, enough)) {
    too_small = std::exchange(enough, std::min(2 * enough, kUnlimited));
  }
  while (enough > too_small + kStep) {
    const size_t middle = round_down(too_small + ((enough - too_small) / 2), kStep);
    (fits(steps, config, middle) ? enough : too_small) = middle;
  }
  return {.peak_reserved = peak_reserved, .min_capacity = enough};
}

std::vector<uintptr_t> predict(Steps steps, const Config& config, const std::vector<SegmentInfo>& start,
                               const std::vector<uintptr_t>& segment_addresses) {
  Replayer player(config, kRecordedCapacity);
  player.next_addresses().assign(segment_addresses.begin(), segment_addresses.end());
  for (const SegmentInfo& segment : start) {
    player.restore(segment);
  }
  player.play(steps);
  return player.addresses();
}

}  // namespace keel::memory::replay
