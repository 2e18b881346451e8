#include "core/dry_run.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <cstring>

#include "runtime/notes.h"

namespace keel {
namespace {

using dry::Value;

// Of device memory that is really written. Small tensors can be very many, as a rank's shards of a large model are.
constexpr size_t kResidentBudget = 256 * kMiB;
constexpr size_t kAlwaysAffordable = 4 * kKiB;
constexpr size_t kPage = 4 * kKiB;

bool holds_integers(const Access& access) { return access.type == c10::kLong || access.type == c10::kInt; }

// Each run takes a page at least.
size_t resident_size(const Footprint& bytes) {
  return std::min(bytes.end() - bytes.begin(), bytes.run_count() * std::max(bytes.run_bytes(), kPage));
}

bool is_quick(const Access& access) { return resident_size(access.bytes) <= DryRun::kSmallBytes; }

bool is_written_on_host(const Access& access) { return access.side == Access::kHost && access.writes(); }

// `address` is where the first byte is by now.
void queue_fill(Stream& stream, const Footprint& bytes, std::byte* address, int byte) {
  stream.call([=] {
    bytes.for_each_run(
        [&](uintptr_t begin, size_t size) { std::memset(address + (begin - bytes.begin()), byte, size); });
  });
}

void fill_results(Stream& stream, const Accesses& accesses, bool is_true, const Addresses* moved) {
  for (size_t index = 0; index < accesses.size(); ++index) {
    const Access& access = accesses[index];
    if (is_quick(access) && (is_written_on_host(access) || (is_true && access.writes()))) {
      queue_fill(stream, access.bytes, moved != nullptr ? (*moved)[index] : access.address(), is_true ? 1 : 0);
    }
  }
}

}  // namespace

DryRun::DryRun() {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // Or one small write to a large tensor would take 2 MiB.
  const auto unlock = [] { g_dry_run->knowledge.mutex().unlock(); };
  pthread_atfork([] { g_dry_run->knowledge.mutex().lock(); }, unlock, unlock);
}

bool DryRun::is_small(const Access& access) {
  return resident_size(access.bytes) <= (holds_integers(access) ? kSmallIntegerBytes : kSmallBytes);
}

Value DryRun::value_of(const Accesses& accesses) const {
  Value worst = Value::kReal;
  for (const Access& access : accesses) {
    worst = access.reads() ? std::max(worst, knowledge.worst(access.bytes)) : worst;
  }
  return worst;
}

bool DryRun::admit(Stream& stream, const Accesses& accesses, IfUnknown choice, const Addresses* moved) {
  const Value value = value_of(accesses);
  const bool reaches_host = std::ranges::any_of(accesses, is_written_on_host);
  const bool runs = may_run(accesses, reaches_host ? IfUnknown::kRunsIfSmall : choice, value);
  if (reaches_host && (!runs || value != Value::kReal)) {
    note_doubt();
  }
  const bool is_true = !runs && choice == IfUnknown::kIsTrue;
  runs ? clear_blanks(stream, accesses) : fill_results(stream, accesses, is_true, moved);
  if (runs && are_small(accesses)) {
    note_results(accesses, std::min(value, Value::kGuessed));
  } else {
    note_results(accesses, is_true && is_quick(accesses.back()) ? Value::kGuessed : Value::kBlank);
  }
  return runs;
}

void DryRun::clear_blanks(Stream& stream, const Accesses& accesses) {
  for (const Access& access : accesses) {
    if (access.reads() && is_small(access)) {
      for (const Footprint& blank : knowledge.take_blanks(access.bytes)) {
        queue_fill(stream, blank, std::bit_cast<std::byte*>(blank.begin()), 0);
      }
    }
  }
}

bool DryRun::may_run(const Accesses& accesses, IfUnknown choice, Value value) {
  if (choice == IfUnknown::kAlwaysRuns || choice == IfUnknown::kNeverRuns || !are_small(accesses)) {
    return choice == IfUnknown::kAlwaysRuns;
  }
  const bool guesses = choice == IfUnknown::kRunsOnZeros || (choice == IfUnknown::kIsTrue && value == Value::kGuessed);
  if (value != Value::kReal && choice != IfUnknown::kRunsIfSmall &&
      !(guesses && std::ranges::all_of(accesses, is_quick))) {
    return false;
  }
  return std::ranges::all_of(accesses, [this](const Access& access) {
    return !access.writes() || access.side == Access::kHost || resident_size(access.bytes) <= kAlwaysAffordable ||
           knowledge.touch(access.bytes, holds_integers(access) ? 2 * kResidentBudget : kResidentBudget);
  });
}

// The host reads its memory directly, so there nothing is ever blank.
void DryRun::note_results(const Accesses& accesses, Value value) {
  for (const Access& access : accesses) {
    if (is_written_on_host(access)) {
      knowledge.set_on_host(access.bytes, std::min(value, Value::kGuessed));
    } else if (access.writes()) {
      knowledge.set(access.bytes, value);
    }
  }
}

void DryRun::note_doubt(std::string_view bounded_operator) {
  const Place* place = Place::here();
  std::unique_lock lock(knowledge.mutex());
  const bool is_first = ++doubts_[{place, std::string(bounded_operator)}] == 1;
  lock.unlock();
  if (is_first) {
    leave_note("doubt", std::string(bounded_operator), place);  // A loader's worker gives no answer.
  }
}

DryRun::Doubts DryRun::doubts() {
  const std::scoped_lock lock(knowledge.mutex());
  return doubts_;
}

}  // namespace keel
