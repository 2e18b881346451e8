#include "machine/checker.h"

#include <cstring>

#include "machine/memory_access.h"

namespace keel::machine {
namespace {

// Each kind of access to an allocation lists this many footprints at most.
constexpr size_t kMostFootprints = size_t{1} << 16;

constexpr auto kNothingMore = [](uintptr_t /*address*/, size_t /*bytes*/) {};

bool began_unwritten(const Allocation& allocation, uintptr_t address, size_t bytes) {
  const auto first = std::ranges::upper_bound(allocation.unwritten, address, {}, &Range::end);
  return first != allocation.unwritten.end() && first->begin < address + bytes;
}

bool is_ordered(const Frame& frame, const Shadow::Touch& earlier) {
  return earlier.program == static_cast<uint32_t>(frame.program) || earlier.time < frame.horizon;
}

// An access that acquires is how programs communicate, and is meant to meet others.
bool may_meet(const Instruction& a, const Instruction& b) {
  return a.acquires || b.acquires || (a.is_strong && b.is_strong);
}

}  // namespace

Checker::Checker(const Kernel& kernel, const Launch& launch) : kernel_(kernel), launch_(launch) {
  std::vector<Parameter> uses(launch.allocations.size());
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    if (const int allocation = launch.arguments[index].allocation; allocation >= 0) {
      Parameter& use = uses[allocation];
      use.may_write |= kernel.parameters[index].may_write;
      use.narrowest_access = std::min(use.narrowest_access, kernel.parameters[index].narrowest_access);
    }
  }
  // A sample cannot tell what its programs would have waited for.
  const bool may_race = launch.grid != Grid{1, 1, 1} && !(launch.is_sampled && kernel.has_acquires);
  for (size_t index = 0; index < uses.size(); ++index) {
    Watched& memory = watched_.emplace_back(launch.allocations[index], uses[index].narrowest_access);
    memory.may_be_written = uses[index].may_write;
    memory.may_race = may_race && uses[index].may_write;
  }
}

Shadow::Touch Checker::touch_by(const Frame& frame, const Instruction& instruction) {
  if (kernel_.has_acquires && time_ < UINT32_MAX - 1) {
    ++time_;
  }
  return {.cells = 0,
          .program = static_cast<uint32_t>(frame.program),
          .time = time_,
          .next = 0,
          .instruction = static_cast<uint32_t>(&instruction - kernel_.code.data()),
          .is_repeat = 0};
}

bool Checker::read(Frame& frame, const Instruction& instruction, const Allocation* allocation, uintptr_t address,
                   size_t bytes) {
  if (allocation == nullptr) {
    return false;
  }
  Watched& memory = watched(*allocation);
  Shadow::Touch touch = touch_by(frame, instruction);
  uint64_t not_written = 0;
  uint64_t spoiled = 0;
  const auto visit = [&](Shadow::Chunk& chunk, Shadow::Page& page, uint64_t cells, size_t first) {
    if (memory.may_race) {
      touch.cells = cells;
      if (((page.read | page.written) & cells) != 0) {
        check_read(frame, chunk, page, touch, memory.shadow.address_of(first), memory.shadow);
      }
      if (touch.cells != 0 && instruction.kind == Instruction::kLoad && !instruction.acquires) {
        chunk.add(page, touch);
      }
    }
    if ((page.read & cells) != cells) {
      page.read |= cells;
    }
    not_written |= cells & ~page.written;
    spoiled |= cells & page.spoiled;
  };
  memory.shadow.for_each_page(address, bytes, visit, kNothingMore);
  return spoiled != 0 || (not_written != 0 && began_unwritten(*allocation, address, bytes));
}

// Two programs' reads of a cell are enough, since any writer differs from one of them.
void Checker::check_read(Frame& frame, Shadow::Chunk& chunk, Shadow::Page& page, Shadow::Touch& read, uintptr_t address,
                         const Shadow& shadow) {
  const Instruction& instruction = kernel_.code[read.instruction];
  uint64_t read_once = 0;
  uint64_t read_twice = 0;
  chunk.sweep(page, [&](Shadow::Touch& earlier) {
    const uint64_t cells = earlier.cells & read.cells;
    const Instruction& other = kernel_.code[earlier.instruction];
    if (cells == 0) {
      return;
    }
    if (other.kind == Instruction::kLoad) {
      earlier.cells &= is_ordered(frame, earlier) && instruction.kind == Instruction::kLoad ? ~cells : UINT64_MAX;
      read_twice |= read_once & earlier.cells;
      read_once |= earlier.cells;
    } else if (instruction.acquires) {
      frame.horizon = std::max(frame.horizon, earlier.time + 1);
    } else if (!is_ordered(frame, earlier) && earlier.is_repeat == 0 && !may_meet(instruction, other)) {
      add_race(frame, earlier, read, address + (std::countr_zero(cells) * shadow.cell_bytes()));
    }
  });
  read.cells &= ~read_twice;
}

void Checker::write(Frame& frame, const Instruction& instruction, const Allocation* allocation, uintptr_t address,
                    size_t bytes, const std::byte* values) {
  const auto copy = [&](uintptr_t to, size_t count) {
    if (values != nullptr) {
      std::memcpy(std::bit_cast<void*>(to), values + (to - address), count);
    }
  };
  if (allocation == nullptr) {
    copy(address, bytes);
    const std::scoped_lock lock(mutex_);
    return written_elsewhere_.insert_joined({.begin = address, .end = address + bytes}, [](Range) { return true; });
  }
  Watched& memory = watched(*allocation);
  Shadow& shadow = memory.shadow;
  Shadow::Touch touch = touch_by(frame, instruction);
  // A pointer that has strayed from another argument may be narrower than the cells.
  const bool may_race = memory.may_race && std::cmp_greater_equal(size_of(instruction.type), shadow.cell_bytes());
  const auto visit = [&](Shadow::Chunk& chunk, Shadow::Page& page, uint64_t cells, size_t first) {
    if (may_race) {
      touch.cells = cells;
      touch.is_repeat = 0;
      if (((page.read | page.written) & cells) != 0) {
        const uint64_t changed = changed_cells(frame, chunk, page, touch, shadow, first, values, address);
        check_write(frame, chunk, page, touch, changed, shadow.address_of(first), shadow);
        if (changed != 0 && changed != cells) {
          touch.cells = changed;
          chunk.add(page, touch);
          touch.cells = cells & ~changed;
        }
        touch.is_repeat = changed != cells ? 1 : 0;
      }
      chunk.add(page, touch);
    }
    page.written |= cells;
    page.spoiled &= ~cells;
  };
  shadow.for_each_page(address, bytes, visit, copy);
}

// Only a value that the launch has seen or written can be repeated. Any other may be equal by chance, as when an
// earlier launch has left it. `values` start at the address `start`.
uint64_t Checker::changed_cells(const Frame& frame, Shadow::Chunk& chunk, Shadow::Page& page,
                                const Shadow::Touch& write, const Shadow& shadow, size_t first, const std::byte* values,
                                uintptr_t start) const {
  if (values == nullptr) {
    // A sample has no values, and must take two programs' for equal.
    return kernel_.code[write.instruction].kind == Instruction::kAtomic ? write.cells : write.cells & ~page.written;
  }
  const auto differ = [&](int cell, int count) {
    const uintptr_t at = shadow.address_of(first + cell);
    return std::memcmp(std::bit_cast<const void*>(at), values + (at - start), count * shadow.cell_bytes()) != 0;
  };
  if (!differ(std::countr_zero(write.cells), std::popcount(write.cells))) {
    return write.cells & ~(page.read | page.written);
  }
  uint64_t contested = 0;
  chunk.sweep(page, [&](const Shadow::Touch& earlier) { contested |= is_ordered(frame, earlier) ? 0 : earlier.cells; });
  uint64_t changed = write.cells;
  for (contested &= write.cells; contested != 0; contested &= contested - 1) {
    changed &= differ(std::countr_zero(contested), 1) ? UINT64_MAX : ~(contested & (0 - contested));
  }
  return changed;
}

void Checker::check_write(Frame& frame, Shadow::Chunk& chunk, Shadow::Page& page, const Shadow::Touch& write,
                          uint64_t changed, uintptr_t address, const Shadow& shadow) {
  const Instruction& instruction = kernel_.code[write.instruction];
  chunk.sweep(page, [&](Shadow::Touch& earlier) {
    const Instruction& other = kernel_.code[earlier.instruction];
    if (const uint64_t cells = earlier.cells & changed;
        cells != 0 && !is_ordered(frame, earlier) && !may_meet(instruction, other)) {
      add_race(frame, earlier, write, address + (std::countr_zero(cells) * shadow.cell_bytes()));
    }
    // Later atomics must still be checked against a plain access, though they need not be against this one.
    if (instruction.kind == Instruction::kStore || other.kind == Instruction::kAtomic) {
      earlier.cells &= ~write.cells;
    }
  });
}

void Checker::add_race(Frame& frame, const Shadow::Touch& earlier, const Shadow::Touch& later, uintptr_t address) {
  const Instruction& instruction = kernel_.code[later.instruction];
  Site first = frame.site_of(kernel_.code[earlier.instruction]);
  first.program = frame.execution.position_of(earlier.program);
  add({.kind = Finding::kRace,
       .site = frame.site_of(instruction),
       .earlier = first,
       .parameter = frame.operand(instruction, 0).origin,
       .address = address,
       .bytes = static_cast<size_t>(size_of(instruction.type))});
}

uintptr_t Checker::unwritten_source(uintptr_t address, size_t bytes) {
  const Allocation* allocation = allocation_at(launch_, address, bytes);
  if (allocation == nullptr) {
    return 0;
  }
  Watched& memory = watched(*allocation);
  uintptr_t source = 0;
  const auto visit = [&](Shadow::Chunk& /*chunk*/, const Shadow::Page& page, uint64_t cells, size_t /*first*/) {
    if ((page.spoiled & cells) != 0) {
      source = memory.spoiled_by;
    } else if ((page.written & cells) == 0 && began_unwritten(*allocation, address, bytes)) {
      source = address;
    }
  };
  memory.shadow.for_each_page(address, bytes, visit, kNothingMore);
  return source;
}

void Checker::spoil(uintptr_t address, size_t bytes, uintptr_t source) {
  if (const Allocation* allocation = allocation_at(launch_, address, bytes)) {
    watched(*allocation).spoiled_by = source;
    const auto visit = [](Shadow::Chunk& /*chunk*/, Shadow::Page& page, uint64_t cells, size_t /*first*/) {
      page.spoiled |= cells;
    };
    watched(*allocation).shadow.for_each_page(address, bytes, visit, kNothingMore);
  }
}

// The first program's finding is kept, so that the threads' timing matters as little as it can.
void Checker::add(const Finding& finding) {
  const auto rank = [](const Finding& each) {
    return std::tie(each.site.program[2], each.site.program[1], each.site.program[0]);
  };
  const std::scoped_lock lock(mutex_);
  Finding& kept = findings_.try_emplace({finding.kind, finding.site.line, finding.earlier.line}, finding).first->second;
  kept = rank(finding) < rank(kept) ? finding : kept;
}

void Checker::finish(Outcome& outcome) {
  std::ranges::copy(findings_ | std::views::values, std::back_inserter(outcome.findings));
  std::ranges::stable_sort(outcome.findings, {}, [](const Finding& each) {
    return std::pair(each.kind, each.site.line != nullptr ? each.site.line->line : 0);
  });
  std::ranges::copy(written_elsewhere_.between(0, UINTPTR_MAX), std::back_inserter(outcome.written_elsewhere));
  for (const Watched& memory : watched_) {
    for (const auto& [kind, mode] :
         {std::pair(&Shadow::Page::read, Access::kRead), {&Shadow::Page::written, Access::kWrite}}) {
      std::vector<Footprint> footprints = memory.shadow.footprints(kind, kMostFootprints);
      outcome.has_all_accesses &= footprints.size() <= kMostFootprints;
      for (Footprint& bytes : footprints) {
        outcome.accesses.push_back({.bytes = std::move(bytes), .mode = mode});
      }
    }
    if (memory.spoiled_by != 0) {
      for (Footprint& bytes : memory.shadow.footprints(&Shadow::Page::spoiled, kMostFootprints)) {
        outcome.copies_of_unwritten.emplace_back(std::move(bytes), memory.spoiled_by);
      }
    }
  }
}

}  // namespace keel::machine
