#include "machine/memory_access.h"

#include "machine/vectorize.h"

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

}  // namespace

const Allocation* own_allocation(const Frame& frame, const Tile& pointers) {
  if (pointers.origin <= kSharedOrigin) {
    return &frame.block->memory_of(pointers.origin);
  }
  const Launch& launch = frame.execution.launch;
  const int index = pointers.origin >= 0 ? launch.arguments[pointers.origin].allocation : -1;
  return index >= 0 ? &launch.allocations[index] : nullptr;
}

bool is_readable(const Frame& frame, uintptr_t address, size_t bytes) {
  const Allocation* own = frame.block != nullptr ? frame.block->memory_at(address) : nullptr;
  return (own != nullptr && own->holds(address, bytes)) ||
         allocation_at(frame.execution.launch, address, bytes) != nullptr ||
         frame.execution.environment.is_mapped(address);
}

const Allocation* allocation_at(const Launch& launch, uintptr_t address, size_t bytes) {
  const auto found =
      std::ranges::find_if(launch.allocations, [&](const Range& each) { return each.holds(address, bytes); });
  return found != launch.allocations.end() ? &*found : nullptr;
}

void MemoryAccess::prepare_for_threads() {
  if (std::cmp_greater(instruction.alignment, size)) {
    check_vectors();
  }
  if (const size_t lane = own == nullptr ? first_unmasked(mask) : SIZE_MAX; lane < pointers.count()) {
    const auto address = static_cast<uintptr_t>(pointers.at(lane));
    const Allocation* found = frame.block->memory_at(address);
    found = found != nullptr ? found : allocation_at(frame.execution.launch, address, size);
    is_plain_ = is_inside(found);
    own = is_plain_ ? found : nullptr;
  }
  is_on_chip = frame.block->owns(own);
}

void MemoryAccess::check_vectors() {
  const int vector_bits = pointers.bits - frame[kActive].bits;
  if (pointers.form != Tile::kDense) {
    auto all = static_cast<uint64_t>(pointers.value());
    for (int bit = vector_bits; std::cmp_less(bit, pointers.bits); ++bit) {
      all |= static_cast<uint64_t>(pointers.step(bit));
    }
    if (all % instruction.alignment == 0) {
      return;
    }
  }
  const auto* addresses = pointers.lanes_as<uintptr_t>();
  const auto* is_accessed = mask.lanes_as<uint8_t>();
  for (size_t lane = 0; lane < pointers.count(); lane += two_to(vector_bits)) {
    if ((addresses[lane] & (instruction.alignment - 1U)) != 0 && is_accessed[lane] != 0) {
      throw Fault(finding(Finding::kMisaligned, lane, addresses[lane], instruction.alignment));
    }
  }
}

bool MemoryAccess::is_inside(const Allocation* own) {
  if (own == nullptr || own->is_foreign || !own->holds(own->begin, size)) {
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

Tile& MemoryAccess::sort_by_address(Tile& sorted, const std::byte** lanes) const {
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

Finding MemoryAccess::finding(Finding::Kind kind, size_t lane, uintptr_t address, size_t bytes) const {
  Finding found{.kind = kind,
                .site = frame.site_of(instruction, frame.thread_of(lane, pointers.bits)),
                .parameter = pointers.origin,
                .address = address,
                .bytes = bytes};
  return frame.block != nullptr ? frame.block->with_offset(std::move(found)) : found;
}

void MemoryAccess::check(const Run& run) {
  for_each_piece(run, size, [&](size_t lane, uintptr_t address, size_t bytes) {
    if (address % size != 0) {
      throw Fault(finding(Finding::kMisaligned, lane, address, size));
    }
    const Allocation* holder = own != nullptr ? own : allocation_at(frame.execution.launch, address, bytes);
    if (holder == nullptr || !holder->holds(address, bytes)) {
      check_outside(lane, address, bytes);
    } else if (holder->is_foreign) {
      throw Fault(finding(Finding::kForeign, lane, address, size));
    }
  });
}

bool MemoryAccess::is_mapped(uintptr_t address) {
  if (is_on_chip) {
    return ThreadBlock::with_margins(*own).holds(address, size);
  }
  if (const uintptr_t page = address & ~(kSmallestPage - 1);
      page != frame.mapped_page && allocation_at(frame.execution.launch, address, size) == nullptr) {
    if (!frame.execution.environment.is_mapped(address)) {
      return false;
    }
    frame.mapped_page = page;
  }
  return true;
}

bool MemoryAccess::must_stay_inside() {
  const Launch& launch = frame.execution.launch;
  const Kernel& kernel = frame.execution.kernel;
  if (frame.block == nullptr) {
    return own != nullptr || pointers.origin == kMixedOrigin;
  }
  if (own == nullptr) {
    return !kernel.reads_elsewhere && !kernel.writes_elsewhere && !launch.has_unbounded_arguments;
  }
  const Range reach = extent_of(pointers, mask, size);
  return is_on_chip || !launch.arguments[pointers.origin].before.holds(reach.begin, reach.end - reach.begin);
}

void MemoryAccess::check_outside(size_t lane, uintptr_t first, size_t bytes) {
  const Launch& launch = frame.execution.launch;
  Range stray;
  size_t stray_lane = 0;
  for (uintptr_t address = first; address != first + bytes; address += size, ++lane) {
    if (own != nullptr ? own->holds(address, size)
                       : allocation_at(launch, address, size) != nullptr ||
                             (frame.block != nullptr && frame.block->memory_at(address) != nullptr)) {
      continue;
    }
    if (!is_mapped(address)) {
      throw Fault(finding(Finding::kUnmapped, lane, address, size));
    }
    stray_lane = stray.end != 0 ? stray_lane : lane;
    stray = {.begin = stray.end != 0 ? stray.begin : address, .end = address + size};
  }
  if (frame.execution.checker != nullptr && stray.end != 0 && !std::exchange(has_strayed_, true) &&
      must_stay_inside()) {
    frame.execution.checker->add(finding(Finding::kOutside, stray_lane, stray.begin, stray.end - stray.begin));
  }
}

}  // namespace keel::machine
