#pragma once

#include <map>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "runtime/footprint.h"
#include "runtime/range_map.h"

// A dry run's record of which bytes hold real values and which are unknown. observers/dry_run.h decides what runs.
//
// Ordering: the record follows the order of the program's calls, not of the streams. Any thread may call it.
// Lifetime: it holds addresses and owns none of the memory, so its user has to tell it when memory is freed.
// Failure: where being exact would cost too much, bytes count as unknown. A budget that is exceeded gives false.
namespace keel::dry {

// The order is from best to worst.
enum class Value : uint8_t {
  kReal,
  kBalanced,  // It stands for an unknown choice, or was computed from such and from real values. So counts add up.
  kGuessed,   // The value is unknown. The memory holds zeros, or what was computed from them.
  kBlank,     // The value is unknown, and the memory holds anything or has never been touched.
  kFresh,     // It is blank, and no work has written it since it was allocated.
};

// What a dry run knows of each byte's value, in the order of the program's calls. Any thread may call it.
class Knowledge {
 public:
  // Where being exact would cost too much, the bytes in a footprint's gaps become unknown too, or it stays unknown.
  void set(const Footprint& bytes, Value value);

  // Work has written some of these bytes, and nobody knows which. No correct program reads the fresh ones among the
  // rest, so those can take the value too. Any other byte gets the worse of the two.
  void set_some(const Footprint& bytes, Value value);

  Value worst(const Footprint& bytes) const;

  // Returns the blank parts, which the caller will fill with zeros. From now on they count as guessed.
  std::vector<Footprint> take_blanks(const Footprint& bytes);

  // Only the host memory that has been announced is followed, since nothing tells when any other is freed. A new
  // block replaces those that it overlaps, so a cache of blocks need not remove any.
  void add_host_block(const void* address, size_t size, bool is_pinned = false);
  size_t remove_host_block(const void* address);  // Returns its size.

  // The host's memory is that of its live blocks, and all that the pinned allocator holds.
  struct HostMemory {
    size_t pageable = 0;
    size_t pinned = 0;
  };

  void set_pinned_bytes(size_t bytes);
  HostMemory host_peak() const;

  // Returns false if the program can now read an unknown value unseen, as the memory is not followed or is shared.
  bool set_on_host(const Footprint& bytes, Value value);

  // The block is now also another library's, such as NumPy's.
  void share_host_block(const void* address);

  // Counts bytes of a host block as resident until that is removed. False, and counting nothing, if they would bring
  // the total above `budget`. Memory that is not followed is only held to the budget, and not counted.
  bool touch_on_host(const Footprint& bytes, size_t budget);

  // Counts the pages as resident. False, and counting nothing, if they would bring the total above `budget`.
  bool touch(const Footprint& bytes, size_t budget);

  // The caller holds this across a fork.
  std::mutex& mutex() { return mutex_; }

 private:
  struct Run {
    uintptr_t begin;
    uintptr_t end;
    Value value;
  };

  struct HostBlock {
    size_t size = 0;
    uintptr_t touched_begin = UINTPTR_MAX;
    uintptr_t touched_end = 0;
    bool is_shared = false;
    bool is_pinned = false;

    size_t touched() const { return touched_end > touched_begin ? touched_end - touched_begin : 0; }
  };

  using HostBlocks = std::map<uintptr_t, HostBlock, std::greater<>>;

  HostBlocks::iterator forget(HostBlocks::iterator block);
  HostBlock* host_block_around(const Footprint& bytes);
  void note_host_memory();
  void assign(const Footprint& bytes, Value value);
  Value worst_of(const Footprint& bytes) const;

  mutable std::mutex mutex_;
  RangeMap<Run> unknown_;
  HostBlocks host_blocks_;
  HostMemory host_memory_;
  HostMemory host_peak_;
  size_t touched_on_host_ = 0;
  std::unordered_set<uintptr_t> touched_;
};

}  // namespace keel::dry
