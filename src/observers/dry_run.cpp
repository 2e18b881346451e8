#include "observers/dry_run.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <cstring>

#include "commands/memory_commands.h"
#include "memory/pool.h"
#include "runtime/notes.h"

namespace keel::observers {
namespace {

using dry::Value;

// This much device memory may really be written. Small tensors can be very many, as a rank's shards of a large model
// are.
constexpr size_t kResidentBudget = 256 * kMiB;
constexpr size_t kAlwaysAffordable = 4 * kKiB;
constexpr size_t kPage = 4 * kKiB;

bool holds_integers(const Access& access) { return access.elements == Access::kIndices; }

// Each run takes a page at least.
size_t resident_size(const Footprint& bytes) {
  return std::min(bytes.end() - bytes.begin(), bytes.run_count() * std::max(bytes.run_bytes(), kPage));
}

bool is_quick(const Access& access) { return resident_size(access.bytes) <= DryRun::kSmallBytes; }

bool is_written_on_host(const Access& access) { return access.side == Access::kHost && access.writes(); }

// `address` is where the first byte is by now.
void fill(const Footprint& bytes, std::byte* address, int byte) {
  bytes.for_each_run([&](uintptr_t begin, size_t size) { std::memset(address + (begin - bytes.begin()), byte, size); });
}

// The host reads its memory directly, so there skipped work has to leave zeros.
void skip(const Submission& submission, bool is_true) {
  auto& work = submission.as<Work>();
  work.wait_for_stream();
  work.skip(submission);
  const std::span<const Access> accesses = work.accesses();
  for (size_t index = 0; index < accesses.size(); ++index) {
    const Access& access = accesses[index];
    if (is_quick(access) && (is_written_on_host(access) || (is_true && access.writes()))) {
      const auto action = [bytes = access.bytes, at = submission.address(index), is_true] {
        fill(bytes, at, is_true ? 1 : 0);
      };
      work.timing == Work::kOnCaller ? action() : submission.stream().call(action);
    }
  }
}

// The rows take turns, so every index is chosen equally often, in each column and among any first columns.
void balance(const Submission& submission, const Choice& choice) {
  const std::span<const Access> accesses = submission.as<Work>().accesses();
  const Footprint& bytes = accesses.back().bytes;
  const std::span indices(reinterpret_cast<int64_t*>(submission.address(accesses.size() - 1)),
                          (bytes.end() - bytes.begin()) / sizeof(int64_t));
  submission.stream().call([indices, choice] {
    const auto [among, count, stride] = choice;
    for (int64_t at = 0; at < std::ssize(indices); ++at) {
      const int64_t row = (at / (stride * count) * stride) + (at % stride);
      indices[at] = (row + (at / stride % count * (among / count))) % among;
    }
  });
}

}  // namespace

DryRun::DryRun() : Observer(kDryRun) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // Otherwise one small write to a large tensor would take 2 MiB.
  const auto unlock = [] { instance().knowledge.mutex().unlock(); };
  pthread_atfork([] { instance().knowledge.mutex().lock(); }, unlock, unlock);
  add_observer(*this);
}

DryRun& DryRun::instance() {
  static auto* const observer = new DryRun;
  return *observer;
}

void DryRun::observe(Submission& submission) {
  if (submission.command().is_work()) {
    return run_or_skip(submission);
  }
  // The addresses may go back to the system, and come again as the host's.
  // A graph's replays go on reading what is freed in its pool.
  if (const auto* block = submission.kind() == Command::kFree ? submission.as<Free>().block : nullptr;
      block != nullptr && block->pool->ledger().id() == 0) {
    knowledge.set({block->data(), block->size}, Value::kReal);
  }
  submission.proceed();
  if (submission.kind() == Command::kAllocate) {
    const auto& made = submission.as<Allocate>();
    if (made.memory == MemoryKind::kDevice) {
      knowledge.set({made.address, made.block->size}, Value::kFresh);
    } else if (made.memory == MemoryKind::kPinned) {
      knowledge.add_host_block(made.address, made.bytes, /*is_pinned=*/true);
      knowledge.set_pinned_bytes(made.pinned_total());
    }
  }
}

Observer::Data DryRun::state_of(std::span<const Access> accesses) const {
  if (!are_small(accesses)) {
    return Data::kTooLarge;
  }
  return value_of(accesses) <= Value::kBalanced ? Data::kReal : Data::kUnknown;
}

bool DryRun::is_small(const Access& access) {
  return resident_size(access.bytes) <= (holds_integers(access) ? kSmallIntegerBytes : kSmallBytes);
}

Value DryRun::value_of(std::span<const Access> accesses) const {
  Value worst = Value::kReal;
  for (const Access& access : accesses) {
    worst = access.reads() ? std::max(worst, knowledge.worst(access.bytes)) : worst;
  }
  return worst;
}

std::optional<Choice> DryRun::choice_to_balance(const Work& work, Value value) {
  const std::optional<Choice> choice = value > Value::kBalanced ? work.choice() : std::nullopt;
  return choice && is_small(work.accesses().back()) && can_afford(work.accesses().back()) ? choice : std::nullopt;
}

void DryRun::run_or_skip(Submission& submission) {
  const std::span<const Access> accesses = submission.as<Work>().accesses();
  const IfUnknown choice = submission.as<Work>().if_unknown;
  const Value value = value_of(accesses);
  const bool reaches_host = std::ranges::any_of(accesses, is_written_on_host);
  const std::optional<Choice> balanced = choice_to_balance(submission.as<Work>(), value);
  const bool runs = !balanced && may_run(accesses, reaches_host ? IfUnknown::kRunsIfSmall : choice, value);
  const bool gives_a_shape = choice == IfUnknown::kAlwaysRuns && submission.kind() != Command::kCollective;
  if ((reaches_host && (!runs || value != Value::kReal)) || (gives_a_shape && value == Value::kBalanced)) {
    note_read_of(runs ? value : Value::kBlank);
  }
  const bool is_true = !runs && choice == IfUnknown::kIsTrue;
  const std::function replacement = [is_true, &balanced](const Submission& skipped) {
    balanced ? balance(skipped, *balanced) : skip(skipped, is_true);
  };
  if (runs) {
    clear_blanks(submission.stream(), accesses);
  } else {
    submission.replacement = &replacement;
  }
  if (!runs || submission.kind() == Command::kCollective) {
    submission.largest_with_values = kSmallBytes;
  }
  if (runs && are_small(accesses)) {
    note_results(accesses, std::min(value, Value::kGuessed));
  } else {
    note_results(accesses, is_true && is_quick(accesses.back()) ? Value::kGuessed : Value::kBlank);
  }
  if (balanced) {
    knowledge.set(accesses.back().bytes, Value::kBalanced);
  }
  submission.proceed();
}

void DryRun::clear_blanks(Stream& stream, std::span<const Access> accesses) {
  for (const Access& access : accesses) {
    if (access.reads() && is_small(access)) {
      for (const Footprint& blank : knowledge.take_blanks(access.bytes)) {
        stream.call([blank] { fill(blank, std::bit_cast<std::byte*>(blank.begin()), 0); });
      }
    }
  }
}

bool DryRun::may_run(std::span<const Access> accesses, IfUnknown choice, Value value) {
  if (choice == IfUnknown::kAlwaysRuns || choice == IfUnknown::kNeverRuns || !are_small(accesses)) {
    return choice == IfUnknown::kAlwaysRuns;
  }
  const bool guesses = choice == IfUnknown::kRunsOnZeros || (choice == IfUnknown::kIsTrue && value == Value::kGuessed);
  const bool has_values = value <= (choice == IfUnknown::kNeedsReal ? Value::kReal : Value::kBalanced);
  if (!has_values && choice != IfUnknown::kRunsIfSmall && !(guesses && std::ranges::all_of(accesses, is_quick))) {
    return false;
  }
  return std::ranges::all_of(accesses, [this](const Access& access) { return !access.writes() || can_afford(access); });
}

bool DryRun::can_afford(const Access& written) {
  return written.side == Access::kHost || resident_size(written.bytes) <= kAlwaysAffordable ||
         knowledge.touch(written.bytes, holds_integers(written) ? 2 * kResidentBudget : kResidentBudget);
}

// On the host nothing is ever blank.
void DryRun::note_results(std::span<const Access> accesses, Value value) {
  for (const Access& access : accesses) {
    if (is_written_on_host(access)) {
      knowledge.set_on_host(access.bytes, std::min(value, Value::kGuessed));
    } else if (access.writes()) {
      access.is_bound ? knowledge.set_some(access.bytes, value) : knowledge.set(access.bytes, value);
    }
  }
}

void DryRun::note_doubt(std::string_view text) {
  const SourceLocation* place = SourceLocation::here();
  std::unique_lock lock(knowledge.mutex());
  const bool is_first = ++doubts_[{place, std::string(text)}] == 1;
  lock.unlock();
  if (is_first) {
    leave_note("doubt", std::string(text), place);  // A loader's worker gives no answer.
  }
}

DryRun::Doubts DryRun::doubts() {
  const std::scoped_lock lock(knowledge.mutex());
  return doubts_;
}

}  // namespace keel::observers
