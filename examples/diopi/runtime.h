/* The least of a DIOPI runtime that the bundled library needs. Its handles are plain structs. */
#ifndef MINIMAL_RUNTIME_H
#define MINIMAL_RUNTIME_H

#include <keel/diopi.h>

struct diopiTensor {
  void* data;
  diopiSize_t shape;
  diopiSize_t stride;
  diopiDtype_t dtype;
};

struct diopiGenerator {
  uint64_t seed;
  uint64_t offset;
};

#endif
