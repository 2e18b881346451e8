/* What the example chip offers to a kernel library. A vendor's runtime has its own header for this. */
#ifndef EXAMPLE_CHIP_H
#define EXAMPLE_CHIP_H

#include <keel/driver.h>

/* The driver's stream_native gives one of these, and so does diopiGetStream. `launch` copies the arguments. */
typedef struct {
  KeelStream* stream;
  KeelStatus (*launch)(KeelStream* stream, KeelCallback kernel, const void* arguments, size_t size);
} ChipQueue;

/* Turns the CPU's address into the device's, and back. No process has memory with this bit set. */
static inline void* flip(const void* address) {
  return (void*)((uintptr_t)address ^ (UINT64_C(1) << 54)); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
