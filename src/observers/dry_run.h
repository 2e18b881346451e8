#pragma once

#include <map>

#include "commands/work.h"
#include "dry/knowledge.h"
#include "runtime/bytes.h"
#include "runtime/source_location.h"

namespace keel::observers {

// The observer that makes a run dry. Work runs if its tensors are small and their values known. Otherwise it is
// skipped, and what it would have written becomes unknown.
class DryRun final : public Observer {
 public:
  // Integers get more room, since they are token ids, lengths and indices, which decide what a program does.
  static constexpr size_t kSmallBytes = kMiB;
  static constexpr size_t kSmallIntegerBytes = 64 * kMiB;

  // How much of the program's larger CPU tensors may hold computed values at one time.
  static constexpr size_t kHostBudget = 1024 * kMiB;

  // How often each line of the program has depended on an unknown value. The text is empty for a read of zero. It names
  // an operator whose shape was taken at its bound, or says what else stood for the value.
  using Doubts = std::map<std::pair<const SourceLocation*, std::string>, size_t>;

  // The first call starts it. So only activation may call this, and code that runs in a dry run alone.
  static DryRun& instance();

  void observe(Submission& submission) override;
  Data state_of(std::span<const Access> accesses) const override;

  static bool is_small(const Access& access);
  static bool are_small(std::span<const Access> accesses) { return std::ranges::all_of(accesses, is_small); }

  // Returns the worst of the values that are read.
  dry::Value value_of(std::span<const Access> accesses) const;

  // The calling thread's line has depended on an unknown value.
  void note_doubt(std::string_view text = {});
  void note_read_of(dry::Value value) { note_doubt(value == dry::Value::kBalanced ? "a balanced choice" : ""); }
  Doubts doubts();

  dry::Knowledge knowledge;

 private:
  DryRun();

  void run_or_skip(Submission& submission);
  bool may_run(std::span<const Access> accesses, IfUnknown choice, dry::Value value);
  std::optional<Choice> choice_to_balance(const Work& work, dry::Value value);
  bool can_afford(const Access& written);
  void clear_blanks(Stream& stream, std::span<const Access> accesses);
  void note_results(std::span<const Access> accesses, dry::Value value);

  Doubts doubts_;  // The knowledge's mutex guards it.
};

}  // namespace keel::observers
