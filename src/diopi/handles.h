#pragma once

#include <keel/diopi.h>

#include <forward_list>
#include <memory>
#include <vector>

// What DIOPI's handles point to in Keel.

struct diopiTensor {
  void* data;
  diopiSize_t shape;
  diopiSize_t stride;
  diopiDtype_t dtype;
  diopiDevice_t device;
  diopiDeviceIndex_t index;
  size_t span;
};

struct diopiGenerator {
  uint64_t seed;
  uint64_t offset;
};

// One call of an operator.
struct diopiContext {
  struct Temporary {
    diopiTensor tensor;
    std::vector<int64_t> shape;
    std::vector<int64_t> stride;
    std::shared_ptr<void> memory;
  };

  diopiContext(void* stream, diopiDeviceIndex_t index) : stream(stream), index(index) {}
  diopiContext(const diopiContext&) = delete;
  diopiContext& operator=(const diopiContext&) = delete;
  virtual ~diopiContext() = default;

  // These two may throw.
  virtual std::shared_ptr<void> allocate(size_t bytes, diopiDevice_t device) = 0;
  virtual std::shared_ptr<void> begin_range(const char* name) = 0;

  void* const stream;
  const diopiDeviceIndex_t index;
  std::forward_list<Temporary> temporaries;
};

// The calling thread's, for the functions that are given none. The caller of an operator sets it.
extern "C" __attribute__((visibility("default"))) diopiContext** keel_diopi_context();
