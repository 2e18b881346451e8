#include "machine/sample.h"

#include <algorithm>
#include <set>

#include "machine/memory.h"
#include "machine/memory_access.h"
#include "machine/thread_block.h"

namespace keel::machine {
namespace {

// A dry run has thousands of launches, so a program stops after about a millisecond's work.
constexpr int64_t kUnitsForAProgram = 100'000;
constexpr size_t kLanesForAUnit = 64;

// The ends show overflows and unmasked tails. Their neighbours along each axis show programs that overlap.
std::set<uint64_t> sampled_programs(Grid grid) {
  const uint64_t last = (uint64_t{grid[0]} * grid[1] * grid[2]) - 1;
  std::set<uint64_t> programs;
  for (const uint64_t distance : {uint64_t{0}, uint64_t{1}, uint64_t{grid[0]}, uint64_t{grid[0]} * grid[1]}) {
    if (distance <= last) {
      programs.insert({distance, last - distance});
    }
  }
  return programs;
}

class AddressCheck final : public Sampler {
 public:
  explicit AddressCheck(Execution& execution) : Sampler(execution, kUnitsForAProgram) {}

 private:
  void visit(const Instruction& instruction, bool has_run) override {
    if (!has_run && instruction.touches_memory() && is_known(instruction.operands[0]) &&
        is_known(instruction.operands[1])) {
      check_only(frame_, instruction);
    }
  }
};

}  // namespace

bool Sampler::follow(uint64_t program) {
  frame_.start(program);
  const std::vector<Instruction>& code = frame_.execution.kernel.code;
  units_ = 0;
  has_guessed_ = false;
  size_t next = 0;
  while (code[next].kind != Instruction::kReturn && ++units_ < budget_) {
    if (code[next].kind < Instruction::kJump) {
      step(code[next++]);
    } else if (const std::optional<size_t> target = follow_control(next)) {
      next = *target;
    } else {
      return false;
    }
  }
  return code[next].kind == Instruction::kReturn;
}

std::optional<size_t> Sampler::follow_control(size_t position) {
  const Instruction& instruction = frame_.execution.kernel.code[position];
  if (is_known(instruction.operands[0]) && is_known(instruction.operands[1])) {
    if (instruction.ends_basic_block()) {
      return frame_.block->scheduler.follow(instruction);
    }
    const bool goes_on = instruction.kind == Instruction::kBranch && frame_.operand(instruction, 0).value() != 0;
    return goes_on ? position + 1 : instruction.numbers[0];
  }
  const std::optional<bool> condition = instruction.kind <= Instruction::kFork ? guess(position) : std::nullopt;
  if (!condition) {
    return std::nullopt;
  }
  has_guessed_ = true;
  if (instruction.kind == Instruction::kFork) {
    return frame_.block->scheduler.go_to(instruction.numbers[*condition ? 0 : 1]);
  }
  return *condition ? position + 1 : instruction.numbers[0];
}

bool Sampler::can_load(const Instruction& instruction) {
  const Allocation* own = own_allocation(frame_, frame_.operand(instruction, 0));
  return instruction.kind == Instruction::kLoad && own != nullptr && own->has_values;
}

void Sampler::step(const Instruction& instruction) {
  const bool is_wanted = instruction.steers || instruction.kind == Instruction::kAssert ||
                         (instruction.kind == Instruction::kFail && !has_guessed_);
  const bool overwrites =
      instruction.kind == Instruction::kMerge && !frame_.block->scheduler.is_needed_elsewhere(instruction.numbers[0]);
  const auto operands = std::span(instruction.operands).first(overwrites ? 2 : instruction.operands.size());
  const bool runs = is_wanted && std::ranges::all_of(operands, [this](Register id) { return is_known(id); }) &&
                    (!instruction.touches_memory() || can_load(instruction));
  if (runs) {
    frame_.execute(instruction);
  }
  visit(instruction, runs);
  if (instruction.result != kTrue) {
    is_unknown_[instruction.result] = !runs;
  }
  const Tile& work = instruction.touches_memory() ? frame_.operand(instruction, 0) : frame_[instruction.result];
  if (instruction.touches_memory() || (runs && work.form == Tile::kDense)) {
    units_ += static_cast<int64_t>(work.count() / kLanesForAUnit);
  }
}

void run_sample(Execution& execution) {
  AddressCheck check(execution);
  for (const uint64_t program : sampled_programs(execution.launch.grid)) {
    check.follow(program);
  }
}

}  // namespace keel::machine
