#pragma once

#include <c10/core/Allocator.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <cstddef>
#include <new>

#include "runtime/device.h"

namespace keel::ops {

// Watches, and steers, the CPU allocations that this thread makes while the object lives.
//
// Most CPU kernels allocate their own results. Handing them the device's block for that one allocation makes them
// write in place. An allocation is named by its size, and by how many of that size came before it.
class Allocations {
 public:
  // Wraps PyTorch's CPU allocator. Threads without an Allocations object only pass through.
  static void install();

  // An allocation above the limit throws this.
  struct TooLarge : std::bad_alloc {
    explicit TooLarge(size_t bytes) : bytes(bytes) {}
    size_t bytes;
  };

  // Results that outlive the call do not belong in scratch memory.
  enum class Temporaries : bool { kFromMalloc, kFromScratch };

  explicit Allocations(Temporaries temporaries, size_t limit = SIZE_MAX);
  Allocations(const Allocations&) = delete;
  Allocations& operator=(const Allocations&) = delete;
  ~Allocations();

  // The kernel must have let go of the memory by the time this object is destroyed.
  void lend(void* address, size_t size, int ordinal) {
    loans_.push_back({.address = address, .size = size, .to_skip = ordinal});
  }

  // Returns the ordinal of the latest allocation at this address, or -1 if there was none of this size.
  int ordinal_of(const void* address, size_t size) const;

 private:
  class Allocator;

  struct Loan {
    void* address;
    size_t size;
    int to_skip;
  };

  struct Allocation {
    const void* address;
    size_t size;
  };

  c10::DataPtr allocate(size_t size);
  void* take_loan(size_t size);
  bool is_lent(const void* address) const;
  void note(const void* address, size_t size);

  const Temporaries temporaries_;
  const size_t limit_;
  Allocations* outer_;
  c10::SmallVector<Loan, 4> loans_;
  c10::SmallVector<Allocation, 16> seen_;
};

// A kernel on the calling thread takes the host's memory, but may not take more at once than its device has.

inline size_t capacity_of(const Stream& stream) { return stream.device().info().total_memory; }

// Raises the device's own out-of-memory error for more than that.
void check_capacity(Stream& stream, size_t bytes);

void within_capacity(Stream& stream, c10::function_ref<void()> kernel);

}  // namespace keel::ops
