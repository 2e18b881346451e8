/* The driver at BASE, with the fault that the variable FAULT names. */

#include <dlfcn.h>
#include <keel/driver.h>
#include <stdlib.h>
#include <string.h>

static KeelDriver base;

static KeelStatus allocate_askew(KeelDevice* device, size_t size, void** address) {
  const KeelStatus status = base.memory_allocate(device, size + 64, address);
  *address = (char*)*address + 64;
  return status;
}

static KeelStatus allocate_with_the_wrong_status(KeelDevice* device, size_t size, void** address) {
  return base.memory_allocate(device, size, address) == KEEL_OK ? KEEL_OK : KEEL_FAILED;
}

static void leak(KeelDevice* device, void* address, size_t size) { (void)device, (void)address, (void)size; }

static KeelStatus always_idle(KeelStream* stream) { return (void)stream, KEEL_OK; }

static KeelStatus ignore_event(KeelStream* stream, KeelEvent* event) { return (void)stream, (void)event, KEEL_OK; }

static KeelStatus query_backwards(KeelEvent* event) {
  return base.event_query(event) == KEEL_OK ? KEEL_NOT_READY : KEEL_OK;
}

static KeelStatus elapsed_seconds(KeelEvent* start, KeelEvent* end, double* time) {
  const KeelStatus status = base.event_elapsed(start, end, time);
  *time /= 1000;
  return status;
}

typedef struct {
  KeelCallback callback;
  const void* payload;
} Borrowed;

static void run_borrowed(const void* call) { ((const Borrowed*)call)->callback(((const Borrowed*)call)->payload); }

static KeelStatus call_without_copying(KeelStream* stream, KeelCallback callback, const void* payload, size_t size) {
  return (void)size, base.stream_call(stream, run_borrowed, &(Borrowed){callback, payload}, sizeof(Borrowed));
}

static KeelStatus copy_at_once(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind) {
  return (void)stream, base.copy(NULL, to, from, size, kind);
}

static KeelStatus copy_whole_words(KeelDevice* device, void* to, const void* from, size_t size, KeelCopyKind kind) {
  return base.copy(device, to, from, size / 4 * 4, kind);
}

static KeelStatus upload_with_gaps(KeelStream* stream, void* to, const void* from, size_t width, size_t pitch,
                                   size_t rows) {
  return base.copy_async(stream, to, from, ((rows - 1) * pitch) + width, KEEL_HOST_TO_DEVICE);
}

static const char* no_reason(void) { return ""; }

static KeelStatus put_to_the_first(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset,
                                   const void* from, size_t size) {
  return (void)rank, base.symmetric->put(stream, window, 0, offset, from, size);
}

const KeelDriver* keel_driver(void) {
  static struct {
    KeelDriver table;
    void* newer_fields[4];
  } longer;
  KeelDriver* table = &longer.table;
  const KeelDriver* (*original)(void) = NULL;
  *(void**)&original = dlsym(dlopen(getenv("BASE"), RTLD_NOW), "keel_driver"); /* NOLINT(concurrency-mt-unsafe) */
  base = *table = *original();
  const char* fault = getenv("FAULT"); /* NOLINT(concurrency-mt-unsafe) */

#define WITH(name, field, value) table->field = strcmp(fault, name) == 0 ? (value) : table->field
  WITH("misaligned", memory_allocate, allocate_askew);
  WITH("wrong status", memory_allocate, allocate_with_the_wrong_status);
  WITH("leaks", memory_free, leak);
  WITH("always idle", stream_query, always_idle);
  WITH("ignores events", stream_wait_event, ignore_event);
  WITH("done is backwards", event_query, query_backwards);
  WITH("seconds", event_elapsed, elapsed_seconds);
  WITH("borrows payloads", stream_call, call_without_copying);
  WITH("copies early", copy_async, copy_at_once);
  WITH("drops odd bytes", copy, copy_whole_words);
  WITH("fills gaps", upload_rows, upload_with_gaps);
  static KeelSymmetric symmetric;
  if (base.symmetric != NULL) {
    symmetric = *base.symmetric;
    symmetric.put = put_to_the_first;
  }
  WITH("ignores ranks", symmetric, &symmetric);
  WITH("no reason", last_error, no_reason);
  WITH("claims addressable", capabilities, KEEL_HOST_ADDRESSABLE);
  WITH("missing function", event_record, NULL);
  WITH("no native streams", stream_native, NULL);
  WITH("major version", major, 9);
  WITH("shorter", struct_size, offsetof(KeelDriver, virtual_memory));
  WITH("longer", struct_size, sizeof(longer));
  if (strcmp(fault, "exits") == 0) {
    _Exit(0);
  }
  return table;
}
