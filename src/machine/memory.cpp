#include "machine/memory.h"

#include <mutex>

#include "machine/checker.h"
#include "machine/runs.h"
#include "machine/taint.h"
#include "machine/vectorize.h"
#include "runtime/mutex.h"

namespace keel::machine {
namespace {

// No driver maps memory in smaller pieces.
constexpr uintptr_t kSmallestPage = 4096;

bool are_all_inside(const uintptr_t* addresses, const uint8_t* mask, size_t count, Range range, uintptr_t size) {
  const uintptr_t last = range.end - range.begin - size;
  uintptr_t faults = 0;
  for (size_t lane = 0; lane < count; ++lane) {
    const uintptr_t fault = (addresses[lane] - range.begin > last ? 1U : 0U) | (addresses[lane] & (size - 1));
    faults |= mask[lane] != 0 ? fault : 0;
  }
  return faults == 0;
}

// A masked lane reads its other value in the same way, so that the loop needs no branch.
template <class Lane>
void gather_from(Lane* lanes, const uintptr_t* addresses, const uint8_t* mask, const Lane* others, size_t count) {
  for (size_t lane = 0; lane < count; ++lane) {
    lanes[lane] = *(mask[lane] != 0 ? std::bit_cast<const Lane*>(addresses[lane]) : others + lane);
  }
}

// One execution of a load, a store or an atomic.
class MemoryAccess {
 public:
  MemoryAccess(Frame& frame, const Instruction& instruction)
      : frame(frame),
        instruction(instruction),
        pointers(frame.operand(instruction, 0)),
        mask(frame.operand(instruction, 1)),
        values(frame.operand(instruction, 2)),
        size(values.size),
        checker(frame.execution.checker),
        own(own_allocation(frame, pointers)),
        is_plain_(is_inside_own_allocation()) {
    if (!is_plain_) [[unlikely]] {
      runs([this](const Run& run) { check(run); });
    }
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
  Checker* const checker;
  const Allocation* const own;

 private:
  // This is the one check that nearly every access needs.
  bool is_inside_own_allocation() {
    if (own == nullptr || !own->holds(own->begin, size)) {
      return false;
    }
    if (pointers.form == Tile::kDense) {
      return call_vectorized<are_all_inside>(pointers.lanes_as<uintptr_t>(), mask.lanes_as<uint8_t>(), pointers.count(),
                                             Range(*own), static_cast<uintptr_t>(size));
    }
    const Linear& linear = pointers.linear;
    const bool is_aligned =
        linear.base % size == 0 && (pointers.form == Tile::kUniform || linear.alignment >= std::countr_zero(0U + size));
    return is_aligned && own->holds(linear.lowest(), linear.above - linear.below + size);
  }

  bool is_scattered() const {
    return pointers.form == Tile::kLinear && is_unmasked() && pointers.linear.steps[0] != size;
  }

  // The same addresses make longer runs once the smallest steps come first, and none repeats. That turns a transposed
  // tile's columns into rows. Any lanes are put in the same order, in the frame's scratch space.
  Tile& sort_by_address(Tile& sorted, const std::byte** lanes = nullptr) const {
    std::array<std::pair<int64_t, int64_t>, kMostBits> steps;  // Each has its step among the lanes.
    Linear sources{.base = lanes != nullptr ? std::bit_cast<int64_t>(*lanes) : 0};
    for (int bit = 0; std::cmp_less(bit, pointers.bits); ++bit) {
      const int64_t step = pointers.linear.steps[bit];
      const int64_t among_lanes = shift_left(int64_t{size}, bit);
      sources.base += step <= 0 ? among_lanes : 0;
      if (step != 0) {
        steps[sorted.bits++] = {std::abs(step), step < 0 ? -among_lanes : among_lanes};
      }
    }
    std::sort(steps.begin(), steps.begin() + sorted.bits);
    for (int bit = 0; std::cmp_less(bit, sorted.bits); ++bit) {
      std::tie(sorted.linear.steps[bit], sources.steps[bit]) = steps[bit];
    }
    sorted.linear.base = pointers.linear.lowest();
    sorted.linear.measure(sorted.bits);
    sorted.form = Tile::kLinear;
    if (lanes != nullptr && *lanes != nullptr) {
      frame.scratch.resize(std::max(frame.scratch.size(), sorted.count() * size));
      sources.measure(sorted.bits);
      gather_linear(frame.scratch.data(), sources, sorted.bits, size);
      *lanes = frame.scratch.data();
    }
    return sorted;
  }

  Finding finding(Finding::Kind kind, uintptr_t address, size_t bytes) const {
    return {.kind = kind,
            .site = frame.site_of(instruction),
            .parameter = pointers.origin,
            .address = address,
            .bytes = bytes};
  }

  void check(const Run& run) {
    for_each_piece(run, size, [&](size_t /*lane*/, uintptr_t address, size_t bytes) {
      if (address % size != 0) {
        throw Fault(finding(Finding::kMisaligned, address, size));
      }
      if (own != nullptr ? !own->holds(address, bytes)
                         : allocation_at(frame.execution.launch, address, bytes) == nullptr) {
        check_outside(address, bytes);
      }
    });
  }

  // As on a GPU, an access outside its allocation succeeds wherever the device has memory.
  void check_outside(uintptr_t address, size_t bytes) {
    const Launch& launch = frame.execution.launch;
    Range stray;
    for (uintptr_t lane = address; lane != address + bytes; lane += size) {
      const bool is_an_arguments = allocation_at(launch, lane, size) != nullptr;
      if (own != nullptr ? own->holds(lane, size) : is_an_arguments) {
        continue;
      }
      if (const uintptr_t page = lane & ~(kSmallestPage - 1); !is_an_arguments && page != frame.mapped_page) {
        if (!frame.execution.environment.is_mapped(lane)) {
          throw Fault(finding(Finding::kUnmapped, lane, size));
        }
        frame.mapped_page = page;
      }
      stray = {.begin = stray.end != 0 ? stray.begin : lane, .end = lane + size};
    }
    if (checker != nullptr && stray.end != 0 && (own != nullptr || pointers.origin == kMixedOrigin)) {
      checker->add(finding(Finding::kOutside, stray.begin, stray.end - stray.begin));
    }
  }

  const bool is_plain_;
};

// The result is the memory itself if that is one run, and nothing will change it in time.
void read_lanes(MemoryAccess& access, Tile& result) {
  const Tile& pointers = access.pointers;
  if (access.is_unmasked() && pointers.form == Tile::kUniform) {
    return result.set_uniform(with_size(access.size, [&]<class Lane>(Lane) -> int64_t {
      const std::atomic_ref lane(*std::bit_cast<Lane*>(pointers.value()));
      return static_cast<std::make_signed_t<Lane>>(lane.load(std::memory_order_acquire));
    }));
  }
  if (access.is_unmasked() && pointers.form == Tile::kLinear) {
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
  if (!is_shared && instruction.function != nullptr && (run.stride == sizeof(Lane) || run.count == 1)) {
    auto* memory = std::bit_cast<Lane*>(run.address);
    std::copy_n(memory, run.count, olds);
    return instruction.function->loop(memory, olds, values, nullptr, run.count, 0);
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

const Allocation* own_allocation(const Frame& frame, const Tile& pointers) {
  const Launch& launch = frame.execution.launch;
  const int index = pointers.origin >= 0 ? launch.arguments[pointers.origin].allocation : -1;
  return index >= 0 ? &launch.allocations[index] : nullptr;
}

const Allocation* allocation_at(const Launch& launch, uintptr_t address, size_t bytes) {
  const auto found =
      std::ranges::find_if(launch.allocations, [&](const Range& each) { return each.holds(address, bytes); });
  return found != launch.allocations.end() ? &*found : nullptr;
}

void load(Frame& frame, const Instruction& instruction) {
  MemoryAccess access(frame, instruction);
  if (access.checker != nullptr && access.note_read()) {
    start_tainting(frame, instruction);
  }
  frame.acquires += instruction.acquires ? 1 : 0;
  read_lanes(access, frame[instruction.result]);
  frame[instruction.result].origin = kNoOrigin;
}

void store(Frame& frame, const Instruction& instruction) {
  MemoryAccess access(frame, instruction);
  access.write(access.values.lanes());
}

// One lock for the process lets a tile's atomics be vector instructions, unless another process shares the memory.
void update_atomically(Frame& frame, const Instruction& instruction) {
  static Mutex mutex;
  MemoryAccess access(frame, instruction);
  if (access.checker != nullptr) {
    if (access.note_read()) {
      start_tainting(frame, instruction);
    }
    access.write(nullptr);
  }
  frame.acquires += instruction.acquires ? 1 : 0;
  Tile& result = frame[instruction.result];
  std::memset(result.buffer, 0, result.bytes());
  const std::scoped_lock lock(mutex);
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
