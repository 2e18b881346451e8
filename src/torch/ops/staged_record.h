#pragma once

#include "device/staging.h"
#include "ops/record.h"

namespace keel::ops {

// Points a record at pinned twins of its device memory, so that a CPU kernel can run it, and queues their downloads.
class StagedRecord {
 public:
  StagedRecord(const Plan& plan, Record& record, Stream& stream);

  // Queues the uploads of all that the kernel writes.
  void write_back();

 private:
  Staging staging_;
  std::vector<std::pair<sanitizer::Footprint, const std::byte*>> written_;
};

// Writes a CPU tensor's values to a device tensor of its shape, whose stream is idle.
void store_now(const at::Tensor& from, const at::Tensor& to, Stream& stream);

}  // namespace keel::ops
