#pragma once

#include <keel/diopi.h>

#include <forward_list>
#include <memory>
#include <vector>

// Keel's side of DIOPI, the C interface of kernel libraries: what its handles point to, and the runtime functions that
// a library calls on them.
//
// Ordering: a context serves one call of one operator, and does not lock.
// Lifetime: a tensor's handle borrows its data and shape. Those that the library asks for die with the context.
// Failure: a function that cannot do what is asked returns diopiErrorOccurred.

struct diopiTensor {
  // Some libraries take a handle for an at::Tensor. If this is an undefined one's, they throw and touch no memory.
  const void* as_aten_tensor = nullptr;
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

// Points to the thread's context, for the functions that are given none. The caller of an operator sets it.
extern "C" __attribute__((visibility("default"))) diopiContext** keel_diopi_context();
