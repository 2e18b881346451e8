#include "machine/launch.h"

#include <deque>
#include <thread>

#include "machine/checker.h"
#include "machine/sample.h"
#include "runtime/bytes.h"

namespace keel::machine {
namespace {

using namespace std::chrono_literals;

// Waking the other threads takes some tens of microseconds.
constexpr auto kWorthATeam = 150us;

// No GPU holds more programs at once, so one that waits for any beyond would hang there too.
constexpr size_t kMostWaiting = 8192;
constexpr size_t kMostWaitingBytes = 8 * kGiB;

// Programs are handed out in pieces, so that a thread which is held up leaves its share to the others.
constexpr uint64_t kPiecesForAThread = 8;
constexpr uint64_t kMostInAPiece = 1024;

uint64_t count_programs(const Execution& execution) {
  const Grid& grid = execution.launch.grid;
  return uint64_t{grid[0]} * grid[1] * grid[2];
}

void end_if_abandoned(const Execution& execution, uint64_t program) {
  if (execution.environment.is_abandoned()) {
    throw Fault({.kind = Finding::kInterrupted, .site = {.program = execution.position_of(program)}});
  }
}

// A program runs to its end unless it waits. Then later ones start, and the waiting ones take turns.
void run_in_turns(Execution& execution) {
  const size_t most_waiting = std::min(kMostWaiting, kMostWaitingBytes / (execution.kernel.arena_bytes + 1));
  const uint64_t count = count_programs(execution);
  std::deque<std::unique_ptr<Frame>> waiting;
  std::unique_ptr<Frame> frame;
  size_t fruitless_turns = 0;
  for (uint64_t next = 0; next < count || !waiting.empty();) {
    if (next < count && waiting.size() < most_waiting) {
      end_if_abandoned(execution, next);
      frame = frame != nullptr ? std::move(frame) : std::make_unique<Frame>(execution);
      frame->start(next++);
    } else {
      frame = std::move(waiting.front());
      waiting.pop_front();
    }
    if (frame->resume() == Frame::kFinished) {
      fruitless_turns = 0;
    } else if (waiting.push_back(std::move(frame)); ++fruitless_turns % (waiting.size() + 64) == 0) {
      std::this_thread::yield();  // They may be waiting for another stream or rank.
    }
  }
}

class Team {
 public:
  Team(Execution& execution, int threads)
      : execution_(execution),
        count_(count_programs(execution)),
        piece_(std::clamp<uint64_t>(count_ / (threads * kPiecesForAThread), 1, kMostInAPiece)) {}

  void work() noexcept {
    const auto start = std::chrono::steady_clock::now();
    uint64_t program = 0;
    try {
      std::optional<Frame> frame;
      while (!execution_.has_failed && (program = next_.fetch_add(piece_)) < count_) {
        end_if_abandoned(execution_, program);
        Frame& running = frame ? *frame : frame.emplace(execution_);
        for (const uint64_t end = std::min(count_, program + piece_); program < end; ++program) {
          running.start(program);
          running.resume();
        }
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!execution_.has_failed.exchange(true) || program < failed_program_) {
        failure_ = std::current_exception();
        failed_program_ = program;
      }
    }
    nanoseconds_ += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  void finish() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    const int64_t each = nanoseconds_ / static_cast<int64_t>(count_);
    execution_.kernel.nanoseconds_per_program = std::min(each, execution_.kernel.latest_nanoseconds.exchange(each));
  }

 private:
  Execution& execution_;
  const uint64_t count_;
  const uint64_t piece_;
  std::atomic<uint64_t> next_{0};
  std::atomic<int64_t> nanoseconds_{0};
  Mutex mutex_;
  std::exception_ptr failure_;
  uint64_t failed_program_ = 0;
};

void run_in_parallel(Execution& execution) {
  const Environment& environment = execution.environment;
  const auto count = static_cast<double>(count_programs(execution));
  const std::chrono::nanoseconds each(execution.kernel.nanoseconds_per_program);
  const bool is_shared = environment.threads > 1 && count > 1 && (each < 0ns || each * count > kWorthATeam);
  Team team(execution, is_shared ? environment.threads : 1);
  is_shared ? environment.run_on_team([&] { team.work(); }) : team.work();
  team.finish();
}

}  // namespace

Outcome run(const Kernel& kernel, const Launch& launch, const Environment& environment) {
  if (launch.arguments.size() != kernel.parameters.size()) {
    throw Error("The kernel ", kernel.name, " takes ", kernel.parameters.size(), " arguments, and was given ",
                launch.arguments.size());
  }
  std::optional<Checker> checker;
  // NOLINTNEXTLINE(misc-const-correctness): the function that is chosen below changes it.
  Execution execution{.kernel = kernel,
                      .launch = launch,
                      .environment = environment,
                      .checker = launch.is_checked ? &checker.emplace(kernel, launch) : nullptr};
  Outcome outcome;
  try {
    if (count_programs(execution) != 0) {
      (launch.is_sampled ? run_sample : (kernel.is_sequential ? run_in_turns : run_in_parallel))(execution);
    }
  } catch (const Fault& fault) {
    outcome.fault = fault.finding;
  }
  if (checker) {
    checker->finish(outcome);
  }
  return outcome;
}

}  // namespace keel::machine
