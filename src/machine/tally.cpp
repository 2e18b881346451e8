#include "machine/tally.h"

#include <set>

#include "machine/memory_access.h"
#include "machine/sample.h"
#include "machine/thread_block.h"

namespace keel::machine {
namespace {

constexpr int64_t kUnitsForATally = 1'000'000;
constexpr uint64_t kTalliedPrograms = 4;

// Each lies amid one quarter of every axis. The odd shift keeps them off a period of a flattened grid.
std::set<uint64_t> tallied_programs(Grid grid) {
  std::set<uint64_t> programs;
  for (uint64_t quarter = 0; quarter < kTalliedPrograms; ++quarter) {
    const auto along = [&](uint64_t size) {
      const uint64_t eighth = size / (2 * kTalliedPrograms);
      return (((2 * quarter) + 1) * size / (2 * kTalliedPrograms)) + (eighth > 64 ? quarter * 7 : 0);
    };
    programs.insert(along(grid[0]) + (grid[0] * (along(grid[1]) + (grid[1] * along(grid[2])))));
  }
  return programs;
}

class Tally final : public Sampler {
 public:
  explicit Tally(Execution& execution)
      : Sampler(execution, kUnitsForATally), bytes_(execution.launch.allocations.size() + 1) {}

  clock::Program result(double programs, double sampled) && {
    const std::vector<Allocation>& allocations = frame_.execution.launch.allocations;
    const double scale = programs / sampled;
    double untouched = 0;
    for (size_t index = 0; index < allocations.size(); ++index) {
      const auto size = static_cast<double>(allocations[index].end - allocations[index].begin);
      const auto [read, written] = bytes_[index];
      total_.bytes += std::min(read * scale, size) + std::min(written * scale, size);
      untouched += std::max(size - ((read + written) * scale), 0.0);
    }
    const double elsewhere = (bytes_.back()[0] + bytes_.back()[1]) * scale;
    total_.bytes += frame_.execution.kernel.reads_elsewhere ? elsewhere : std::min(elsewhere, untouched);
    total_.programs = programs;
    total_.accessed *= scale;
    total_.operations *= scale;
    total_.flops *= scale;
    return total_;
  }

  void note_cut_short() { total_.is_lower_bound = true; }

 private:
  // The body of a branch or of a loop is taken once.
  std::optional<bool> guess(size_t branch) override {
    const std::vector<Instruction>& code = frame_.execution.kernel.code;
    if (code[branch].kind == Instruction::kFork) {
      return guess_at_fork(code[branch], branch);
    }
    const Instruction& last = code[code[branch].numbers[0] - 1];
    if (last.kind != Instruction::kJump || std::cmp_greater(last.numbers[0], branch)) {
      return true;
    }
    note_cut_short();
    return open_loops_.erase(branch) == 0 && open_loops_.insert(branch).second;
  }

  // The earlier target is a body or goes on with a loop. The two take turns, so every loop ends.
  bool guess_at_fork(const Instruction& fork, size_t position) {
    const int64_t earlier = std::min(fork.numbers[0], fork.numbers[1]);
    if (frame_.execution.kernel.threads.value().blocks[earlier].successors[0] <= earlier) {
      note_cut_short();
    }
    const bool takes_earlier = open_loops_.erase(position) == 0 && open_loops_.insert(position).second;
    return takes_earlier == (fork.numbers[0] == earlier);
  }

  void visit(const Instruction& instruction, bool has_run) override {
    const Tile& result = frame_[instruction.result];
    if (instruction.touches_memory()) {
      count_access(instruction);
    } else if (instruction.kind == Instruction::kDot) {
      total_.flops += 2 * static_cast<double>(result.count()) * static_cast<double>(instruction.numbers[2]);
      total_.precision = instruction.precision;
    } else if (instruction.kind == Instruction::kReduce) {
      total_.operations += static_cast<double>(frame_.operand(instruction, 0).count());
    } else if ((instruction.kind == Instruction::kMap || instruction.kind == Instruction::kSelect) &&
               (!has_run || result.form == Tile::kDense)) {
      total_.operations += static_cast<double>(result.count());
    }
  }

  void count_access(const Instruction& instruction) {
    const Tile& pointers = frame_.operand(instruction, 0);
    Tile& mask = frame_.operand(instruction, 1);
    auto lanes = static_cast<double>(pointers.count());
    if (is_known(instruction.operands[1]) && mask.form == Tile::kUniform) {
      lanes *= mask.value() != 0 ? 1 : 0;
    } else if (is_known(instruction.operands[1])) {
      lanes -= static_cast<double>(std::ranges::count(std::span(mask.lanes(), mask.count()), std::byte(0)));
    }
    const Allocation* own = is_known(instruction.operands[0]) ? own_allocation(frame_, pointers) : nullptr;
    if (instruction.is_on_chip || (frame_.block != nullptr && frame_.block->owns(own))) {
      total_.operations += lanes;
      return;
    }
    auto& [read, written] = own != nullptr ? bytes_[own - frame_.execution.launch.allocations.data()] : bytes_.back();
    const double bytes = lanes * size_of(instruction.type);
    read += instruction.kind != Instruction::kStore ? bytes : 0;
    written += instruction.kind != Instruction::kLoad ? bytes : 0;
    total_.accessed += bytes;
  }

  clock::Program total_;
  std::vector<std::array<double, 2>> bytes_;  // The last is for addresses that are not known.
  std::set<size_t> open_loops_;
};

}  // namespace

clock::Program tally(const Kernel& kernel, const Launch& launch) {
  const Environment environment;
  Execution execution{.kernel = kernel, .launch = launch, .environment = environment, .checker = nullptr};
  Tally tally(execution);
  const std::set<uint64_t> programs = tallied_programs(launch.grid);
  for (const uint64_t program : programs) {
    try {
      if (!tally.follow(program)) {
        tally.note_cut_short();
      }
    } catch (const Fault&) {
      tally.note_cut_short();  // The launch itself reports it.
    }
  }
  const auto [x, y, z] = launch.grid;
  return std::move(tally).result(static_cast<double>(x) * y * z, static_cast<double>(programs.size()));
}

}  // namespace keel::machine
