#include "machine/sample.h"

#include <algorithm>
#include <set>
#include <span>

#include "machine/memory.h"

namespace keel::machine {
namespace {

// A dry run has thousands of launches, so a program stops after about a millisecond's work. A unit is some 10 ns.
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

class Sampler {
 public:
  explicit Sampler(Execution& execution) : frame_(execution), is_unknown_(execution.kernel.registers.size()) {}

  void follow(uint64_t program) {
    frame_.start(program);
    const std::vector<Instruction>& code = frame_.execution.kernel.code;
    units_ = 0;
    for (size_t next = 0; code[next].kind != Instruction::kReturn && ++units_ < kUnitsForAProgram;) {
      const Instruction& instruction = code[next++];
      if (!instruction.jumps()) {
        step(instruction);
      } else if (is_unknown_[instruction.operands[0]]) {
        return;
      } else if (instruction.kind == Instruction::kJump || frame_.operand(instruction, 0).value() == 0) {
        next = instruction.numbers[0];
      }
    }
  }

 private:
  bool are_known(std::span<const Register> operands) const {
    return std::ranges::none_of(operands, [this](Register id) { return is_unknown_[id]; });
  }

  bool can_load(const Instruction& instruction) {
    const Allocation* own = own_allocation(frame_, frame_.operand(instruction, 0));
    return instruction.kind == Instruction::kLoad && own != nullptr && own->has_values;
  }

  void step(const Instruction& instruction) {
    const bool is_wanted = instruction.steers || instruction.kind == Instruction::kAssert;
    const bool runs =
        is_wanted && are_known(instruction.operands) && (!instruction.touches_memory() || can_load(instruction));
    if (runs) {
      frame_.execute(instruction);
    } else if (instruction.touches_memory() && are_known(std::span(instruction.operands).first(2))) {
      check_only(frame_, instruction);
    }
    if (instruction.result != kTrue) {
      is_unknown_[instruction.result] = !runs;
    }
    const Tile& work = instruction.touches_memory() ? frame_.operand(instruction, 0) : frame_[instruction.result];
    if (instruction.touches_memory() || (runs && work.form == Tile::kDense)) {
      units_ += static_cast<int64_t>(work.count() / kLanesForAUnit);
    }
  }

  Frame frame_;
  std::vector<bool> is_unknown_;
  int64_t units_ = 0;
};

}  // namespace

void run_sample(Execution& execution) {
  Sampler sampler(execution);
  for (const uint64_t program : sampled_programs(execution.launch.grid)) {
    sampler.follow(program);
  }
}

}  // namespace keel::machine
