#include "machine/memory.h"

#include <mutex>

#include "machine/memory_access.h"
#include "machine/taint.h"
#include "runtime/mutex.h"

namespace keel::machine {
namespace {

// A masked lane reads its other value in the same way, so that the loop needs no branch.
template <class Lane>
void gather_from(Lane* lanes, const uintptr_t* addresses, const uint8_t* mask, const Lane* others, size_t count) {
  for (size_t lane = 0; lane < count; ++lane) {
    lanes[lane] = *(mask[lane] != 0 ? std::bit_cast<const Lane*>(addresses[lane]) : others + lane);
  }
}

// The result is the memory itself if that is one run, and nothing will change it in time.
void read_lanes(MemoryAccess& access, Tile& result) {
  const Tile& pointers = access.pointers;
  if (access.may_load_all() && pointers.form == Tile::kUniform) {
    return result.set_uniform(with_size(access.size, [&]<class Lane>(Lane) -> int64_t {
      const std::atomic_ref lane(*std::bit_cast<Lane*>(pointers.value()));
      return static_cast<std::make_signed_t<Lane>>(lane.load(std::memory_order_acquire));
    }));
  }
  if (access.may_load_all() && pointers.form == Tile::kLinear) {
    const Rows rows(pointers.linear, pointers.bits);
    if (access.instruction.may_borrow && std::cmp_equal(rows.row_bits, pointers.bits) && rows.stride == access.size) {
      result.set_dense();
      result.data = std::bit_cast<const std::byte*>(pointers.value());
      return;
    }
    gather_linear(result.buffer, pointers.linear, pointers.bits, access.size);
    return result.set_dense();
  }
  if (access.mask.form == Tile::kUniform && !access.is_unmasked()) {
    return result.assign(access.values);
  }
  if (pointers.form == Tile::kDense) {
    with_size(access.size, [&]<class Lane>(Lane) {
      gather_from(reinterpret_cast<Lane*>(result.buffer), access.pointers.lanes_as<uintptr_t>(),
                  access.mask.lanes_as<uint8_t>(), access.values.lanes_as<Lane>(), result.count());
    });
    return result.set_dense();
  }
  const int size = access.size;
  const bool is_uniform = access.values.form == Tile::kUniform;
  const auto others = is_uniform ? std::bit_cast<uintptr_t>(&access.values.linear.base)
                                 : std::bit_cast<uintptr_t>(access.values.lanes());
  size_t done = 0;
  const auto fill_up_to = [&](size_t lane) {
    if (lane > done) {
      gather_row(result.buffer + (done * size), others + (is_uniform ? 0 : done * size), is_uniform ? 0 : size,
                 lane - done, size);
    }
  };
  access.runs([&](const Run& run) {
    fill_up_to(run.lane);
    gather_row(result.buffer + (run.lane * size), run.address, run.stride, run.count, size);
    done = run.lane + run.count;
  });
  fill_up_to(result.count());
  result.set_dense();
}

template <class Lane>
void update_lanes(MemoryAccess& access, const Run& run, Lane* olds) {
  const Instruction& instruction = access.instruction;
  const auto* values = access.values.lanes_as<Lane>() + run.lane;
  const bool is_shared = access.own == nullptr || access.own->is_shared;
  if (!is_shared && instruction.function != nullptr) {
    const size_t width = run.stride == sizeof(Lane) ? run.count : 1;
    for (size_t index = 0; index < run.count; index += width) {
      auto* memory = std::bit_cast<Lane*>(run.address_of(index));
      std::copy_n(memory, width, olds + index);
      instruction.function->loop(memory, olds + index, values + index, nullptr, width, 0);
    }
    return;
  }
  for (size_t index = 0; index < run.count; ++index) {
    const std::atomic_ref memory(*std::bit_cast<Lane*>(run.address_of(index)));
    Lane& old = olds[index];
    if (instruction.numbers[0] != 0) {
      old = access.frame.operand(instruction, 3).lanes_as<Lane>()[run.lane + index];
      memory.compare_exchange_strong(old, values[index]);
      continue;
    }
    Lane updated = values[index];
    old = memory.load(std::memory_order_relaxed);
    do {
      if (instruction.function != nullptr) {
        instruction.function->loop(&updated, &old, values + index, nullptr, 1, 0);
      }
    } while (!memory.compare_exchange_weak(old, updated));
  }
}

void start_tainting(Frame& frame, const Instruction& instruction) {
  if (frame.taint == nullptr) {
    frame.taint = std::make_unique<Taint>(frame);
    frame.taint->before(instruction);
  }
}

}  // namespace

void load(Frame& frame, const Instruction& instruction) {
  MemoryAccess access(frame, instruction);
  const bool meets_unwritten = access.note_for_threads();
  if ((access.checker != nullptr && access.note_read()) || meets_unwritten) {
    start_tainting(frame, instruction);
  }
  frame.acquires += instruction.acquires && !instruction.is_on_chip ? 1 : 0;
  Tile& result = frame[instruction.result];
  read_lanes(access, result);
  result.origin = access.is_on_chip && access.size == 8 ? frame.block->origin_of_word(access.pointers) : kNoOrigin;
}

void store(Frame& frame, const Instruction& instruction) {
  MemoryAccess access(frame, instruction);
  access.note_for_threads(access.values.lanes());
  access.write(access.values.lanes());
  if (frame.block != nullptr) {
    frame.block->note_written(instruction, access.pointers, access.mask);
  }
}

// One lock for the process lets a tile's atomics be vector instructions, unless another process shares the memory.
void update_atomically(Frame& frame, const Instruction& instruction) {
  static Mutex mutex;
  MemoryAccess access(frame, instruction);
  const bool meets_unwritten = access.note_for_threads();
  if ((access.checker != nullptr && access.note_read()) || meets_unwritten) {
    start_tainting(frame, instruction);
  }
  if (access.checker != nullptr) {
    access.write(nullptr);
  }
  if (frame.block != nullptr) {
    frame.block->note_written(instruction, access.pointers, access.mask);
  }
  frame.acquires += instruction.acquires && !instruction.is_on_chip ? 1 : 0;
  Tile& result = frame[instruction.result];
  result.origin = kNoOrigin;
  std::memset(result.buffer, 0, result.bytes());
  const auto lock = access.is_on_chip ? std::unique_lock<Mutex>() : std::unique_lock(mutex);
  with_size(access.size, [&]<class Lane>(Lane) {
    access.runs([&](const Run& run) { update_lanes(access, run, reinterpret_cast<Lane*>(result.buffer) + run.lane); });
  });
  result.set_dense();
}

void check_only(Frame& frame, const Instruction& instruction) {
  MemoryAccess access(frame, instruction);
  if (access.checker != nullptr) {
    instruction.kind == Instruction::kLoad ? void(access.note_read()) : access.write(nullptr);
  }
}

}  // namespace keel::machine
