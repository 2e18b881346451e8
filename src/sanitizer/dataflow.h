#pragma once

#include "commands/access.h"
#include "sanitizer/unwritten.h"

namespace keel::sanitizer {

// How one launch's results depend on its operands, as far as unwritten memory is concerned. It owns all that it needs,
// since it may be applied after the launch has returned, and on another thread.
class Dataflow {
 public:
  // The most elements that may be followed one by one.
  static constexpr size_t kMostElements = size_t{1} << 26;

  virtual ~Dataflow() = default;

  // Selectors are the indices and masks that decide where elements go.
  virtual bool has_selectors() const { return false; }

  // This copies their values, when the stream has reached the work. If it is never called, they are unknown.
  virtual void read_selectors() {}

  // This brings the state past the work, and returns the origins of the unwritten bytes that the work computes on.
  virtual std::vector<Allocation> apply(Unwritten& state, size_t most_elements) const = 0;
};

// The dataflow of work that treats all of its bytes alike.
class PlainDataflow final : public Dataflow {
 public:
  enum Reads : uint8_t {
    kAreUsed,
    kAreIgnored,
    kAreUnknown,  // Some are used, in a way that Keel does not follow.
    kAreCopied,   // The first access is copied to the second, as the bytes lie.
  };

  PlainDataflow(std::span<const Access> accesses, Reads reads)
      : accesses_(accesses.begin(), accesses.end()), reads_(reads) {}

  std::vector<Allocation> apply(Unwritten& state, size_t most_elements) const override;

 private:
  const std::vector<Access> accesses_;
  const Reads reads_;
};

}  // namespace keel::sanitizer
