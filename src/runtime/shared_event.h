#pragma once

#include <array>

#include "runtime/shared_file.h"
#include "runtime/stream.h"

namespace keel {

// An event that any process of this machine may record and wait for. One that was never recorded counts as finished.
class SharedEvent {
 public:
  SharedEvent() : file_(std::make_shared<Shared<Records>>()) {}

  // Throws unless the process that made the event still has it.
  explicit SharedEvent(const FileAddress& address);

  const FileAddress& address() const { return file_->address(); }

  void record(Stream& stream) const;

  // These are about the latest record at the time of the call.
  bool query() const { return has_finished(latest()); }
  void block(Stream& stream) const;
  void synchronize() const;

 private:
  // Records are numbered from 1, and those on different streams may finish in any order.
  struct Records {
    uint64_t made;
    std::array<uint64_t, 256> finished;  // Each is the highest finished number with that remainder.
  };

  uint64_t latest() const;
  bool has_finished(uint64_t record) const;
  bool finishes_soon(uint64_t record) const;

  std::shared_ptr<Shared<Records>> file_;
};

}  // namespace keel
