#pragma once

#include <c10/core/Allocator.h>

#include <vector>

#include "runtime/stream.h"
#include "sanitizer/footprint.h"

namespace keel {

// Lets the CPU work on memory that it cannot address, through twins in pinned memory. Everything is queued on one
// stream, and a twin lasts for all that is queued there while this object exists.
class Staging {
 public:
  static bool needed();

  explicit Staging(Stream& stream) : stream_(stream) {}

  // With undefined contents, or with the device's.
  std::byte* blank(size_t bytes);
  std::byte* download(const void* address, size_t bytes);

  // `twin` stands for the first of the bytes.
  void upload(const sanitizer::Footprint& bytes, const std::byte* twin);

 private:
  Stream& stream_;
  std::vector<c10::DataPtr> twins_;
};

}  // namespace keel
