#pragma once

#include <atomic>

#include "commands/access.h"
#include "sanitizer/unwritten.h"

namespace keel::sanitizer {

// What passes between the tracker of unwritten memory and one run of a user's kernel, which follows the bytes itself.
// The tracker calls begin() at the launch's place in the order, and end() once the stream has run the kernel.
class KernelDataflow {
 public:
  struct Results {
    std::vector<Footprint> read;
    std::vector<Footprint> written;
    std::vector<std::pair<Footprint, Allocation>> copies_of_unwritten;
    bool is_complete = true;    // Otherwise the kernel may have written anywhere within its bounds.
    bool is_unbounded = false;  // It may have written any memory at all.
  };

  explicit KernelDataflow(std::span<const Access> bounds) : bounds_(bounds.begin(), bounds.end()) {}

  void begin(const Unwritten& state);
  void end(Unwritten& state) const;

  // Returns what was unwritten at the launch among the bytes that the kernel may read. It is empty if the tracker is
  // still waiting for another stream. The kernel calls this once, before it runs.
  std::span<const Unwritten::Run> take_unwritten();

  void publish(Results results) { results_ = std::move(results); }

 private:
  const std::vector<Access> bounds_;
  std::vector<Unwritten::Run> unwritten_;
  std::atomic<bool> has_begun_{false};
  bool was_followed_ = false;
  Results results_{.read = {}, .written = {}, .copies_of_unwritten = {}, .is_complete = false};
};

}  // namespace keel::sanitizer
