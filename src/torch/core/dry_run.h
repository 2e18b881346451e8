#pragma once

#include <map>

#include "core/step.h"
#include "dry/knowledge.h"
#include "runtime/bytes.h"
#include "runtime/place.h"

namespace keel {

// The stage that makes a run dry. Work runs if its tensors are small and their values known. Otherwise it is skipped,
// and what it would have written becomes unknown.
class DryRun {
 public:
  // Integers get more room, since they are token ids, lengths and indices, which decide what a program does.
  static constexpr size_t kSmallBytes = kMiB;
  static constexpr size_t kSmallIntegerBytes = 64 * kMiB;

  // How much of the program's larger CPU tensors may hold computed values at one time.
  static constexpr size_t kHostBudget = 1024 * kMiB;

  // How often each line of the program has depended on an unknown value. The text is empty for a read, and otherwise
  // names the operator whose shape was taken at its bound.
  using Doubts = std::map<std::pair<const Place*, std::string>, size_t>;

  DryRun();

  static bool is_small(const Access& access);
  static bool are_small(const Accesses& accesses) { return std::ranges::all_of(accesses, is_small); }

  // The worst that is read.
  dry::Value value_of(const Accesses& accesses) const;

  // Small, and known.
  bool are_real(const Accesses& accesses) const {
    return are_small(accesses) && value_of(accesses) == dry::Value::kReal;
  }

  // Whether work runs. Either way it notes what becomes of the results, and queues the zeros that stand for unknown
  // values. `moved` is as for a step.
  bool admit(Stream& stream, const Accesses& accesses, IfUnknown choice, const Addresses* moved = nullptr);

  void note_doubt(std::string_view bounded_operator = {});
  Doubts doubts();

  dry::Knowledge knowledge;

 private:
  bool may_run(const Accesses& accesses, IfUnknown choice, dry::Value value);
  void clear_blanks(Stream& stream, const Accesses& accesses);
  void note_results(const Accesses& accesses, dry::Value value);

  Doubts doubts_;  // The knowledge's mutex guards it.
};

// Null unless the run is dry. It is set at activation and never destroyed.
inline DryRun* g_dry_run = nullptr;

}  // namespace keel
