#pragma once

#include "machine/checker.h"
#include "machine/frame.h"
#include "machine/runs.h"
#include "machine/thread_block.h"

// Finds out whose memory an instruction's addresses are, and checks them.
namespace keel::machine {

// Returns the allocation of the argument that the pointers come from, or the block's own memory, or null.
const Allocation* own_allocation(const Frame& frame, const Tile& pointers);

// Returns whether a kernel could read these bytes, which are in one page.
bool is_readable(const Frame& frame, uintptr_t address, size_t bytes);

// Returns the allocation of any argument that holds the bytes, or null.
const Allocation* allocation_at(const Launch& launch, uintptr_t address, size_t bytes);

// One execution of a load, a store or an atomic. Making it throws a Fault if an address is unmapped or misaligned.
class MemoryAccess {
 public:
  MemoryAccess(Frame& frame, const Instruction& instruction)
      : frame(frame),
        instruction(instruction),
        pointers(frame.operand(instruction, 0)),
        mask(frame.operand(instruction, 1)),
        values(frame.operand(instruction, 2)),
        size(values.size),
        own(own_allocation(frame, pointers)),
        is_plain_(is_inside(own)) {
    if (frame.block != nullptr) {
      prepare_for_threads();
    }
    checker = is_on_chip ? nullptr : frame.execution.checker;
    if (!is_plain_) [[unlikely]] {
      runs([this](const Run& run) { check(run); });
    }
  }

  // A thread that is masked never looks at its lane, so that may be loaded too where it does no harm.
  bool may_load_all() const {
    return is_unmasked() || (is_plain_ && frame.block != nullptr && (is_on_chip || pointers.form == Tile::kUniform));
  }

  // This tells the block of the access. Returns whether it reads shared memory that nothing has written.
  bool note_for_threads(const std::byte* lanes = nullptr) {
    return frame.block != nullptr && frame.block->note(instruction, pointers, mask, own, lanes);
  }

  bool is_unmasked() const { return mask.form == Tile::kUniform && mask.value() != 0; }

  template <class Visit>
  void runs(const Visit& visit) {
    for_each_run(pointers, mask, size, visit);
  }

  // Calls visit(allocation, lane, address, bytes). The allocation is null for memory that is no argument's.
  template <class Visit>
  void pieces(const Run& run, const Visit& visit) {
    for_each_piece(run, size, [&](size_t lane, uintptr_t address, size_t bytes) {
      if (is_plain_ || (own != nullptr && own->holds(address, bytes))) [[likely]] {
        return visit(own, lane, address, bytes);
      }
      for (size_t done = 0; done < bytes; done += size) {
        visit(allocation_at(frame.execution.launch, address + done, size), lane + (done / size), address + done, size);
      }
    });
  }

  // Returns whether any of the bytes may be unwritten.
  bool note_read() {
    bool meets_unwritten = false;
    const auto note = [&](const Run& run) {
      pieces(run, [&](const Allocation* allocation, size_t /*lane*/, uintptr_t address, size_t bytes) {
        meets_unwritten |= checker->read(frame, instruction, allocation, address, bytes);
      });
    };
    Tile sorted;
    for_each_run(is_scattered() ? sort_by_address(sorted) : pointers, mask, size, note);
    return meets_unwritten;
  }

  // The checker makes a store itself, since it compares the values of two programs. With null it only takes note.
  void write(const std::byte* lanes) {
    Tile sorted;
    for_each_run(is_scattered() ? sort_by_address(sorted, &lanes) : pointers, mask, size, [&](const Run& run) {
      if (checker == nullptr) {
        return scatter_row(run.address, run.stride, lanes + (run.lane * size), run.count, size);
      }
      pieces(run, [&](const Allocation* allocation, size_t lane, uintptr_t address, size_t bytes) {
        checker->write(frame, instruction, allocation, address, bytes,
                       lanes != nullptr ? lanes + (lane * size) : nullptr);
      });
    });
  }

  Frame& frame;
  const Instruction& instruction;
  Tile& pointers;
  Tile& mask;
  Tile& values;
  const int size;
  const Allocation* own;
  bool is_on_chip = false;
  Checker* checker;  // It is null for a block's own memory, which no other program sees.

 private:
  // A pointer that has lost its origin, as in memory, nearly always has all its lanes in one allocation too.
  void prepare_for_threads();

  void check_vectors();

  // This is the one check that nearly every access needs.
  bool is_inside(const Allocation* own);

  bool is_scattered() const {
    return pointers.form == Tile::kLinear && is_unmasked() && pointers.linear.steps[0] != size;
  }

  // The same addresses make longer runs once the smallest steps come first, and none repeats. That turns a transposed
  // tile's columns into rows. Any lanes are put in the same order, in the frame's scratch space.
  Tile& sort_by_address(Tile& sorted, const std::byte** lanes = nullptr) const;

  Finding finding(Finding::Kind kind, size_t lane, uintptr_t address, size_t bytes) const;

  void check(const Run& run);

  bool is_mapped(uintptr_t address);

  // Returns whether the kernel has no business outside its arguments with these pointers.
  bool must_stay_inside();

  // As on a GPU, an access outside its allocation succeeds wherever the device has memory.
  void check_outside(size_t lane, uintptr_t first, size_t bytes);

  bool is_plain_;
  bool has_strayed_ = false;
};

}  // namespace keel::machine
