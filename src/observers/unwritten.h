#pragma once

#include "commands/work.h"
#include "sanitizer/dataflow.h"
#include "sanitizer/sanitizer.h"
#include "sanitizer/unwritten_tracker.h"

namespace keel::observers {

// While this is false, the thread's new tensors count as written and its reads are not reported.
inline constinit thread_local bool t_watches_unwritten = true;

// The observer that reports arithmetic on memory which nothing has written.
class UnwrittenObserver final : public Observer {
 public:
  explicit UnwrittenObserver(sanitizer::Sanitizer& sanitizer) : Observer(kUnwritten), sanitizer_(sanitizer) {}

  void observe(Submission& submission) override;

  // This is for the program's reads that make no command of their own, such as tolist() of a copy.
  void check_read(Actor stream, std::string_view op, const Access& access);

  // The bytes count as written from now on.
  void forget(const Footprint& bytes);

  // This waits until what has been launched has been judged, or for ten seconds.
  void catch_up();

 private:
  using Dataflow = std::shared_ptr<sanitizer::Dataflow>;
  using Runs = std::vector<sanitizer::Unwritten::Run>;

  void follow(const Submission& submission, Work& work);
  void follow_kernel(Submission& submission);
  sanitizer::UnwrittenTracker::Update update_for(Dataflow flow, Actor stream, std::string_view op, Runs poisoned,
                                                 size_t most_elements);

  sanitizer::Sanitizer& sanitizer_;
  sanitizer::UnwrittenTracker tracker_;
};

}  // namespace keel::observers
