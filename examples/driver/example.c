/* A complete Keel driver. Its "chip" is a thread for each stream, and memory whose addresses fault
 * if the CPU uses them. To port it, replace those two with calls to a vendor's runtime. */

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "chip.h"

static const uint64_t capacity = UINT64_C(4) << 30;

/* One lock guards everything, and one condition announces every change. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local const char* reason = "";

/* A piece of work. Its stream holds it until it is done, and events and waits hold it to learn when that is. */
typedef struct Task {
  struct Task* next;
  struct Task* after; /* It waits for this one. */
  KeelCallback callback;
  int holders;
  bool done;
  double time_ms;
  uint64_t payload[];
} Task;

struct KeelDevice {
  uint64_t used;
};
struct KeelStream {
  ChipQueue native;
  pthread_t thread;
  Task *first, *last;
  bool stopping;
};
struct KeelEvent {
  Task* record;
};

static KeelStatus fail(KeelStatus status, const char* why) {
  reason = why;
  return status;
}

static const char* last_error(void) { return reason; }

/* Devices and memory */

static KeelStatus device_count(const KeelOptions* options, int32_t* count) {
  *count = options->device_count > 0 ? options->device_count : 1;
  return KEEL_OK;
}

static KeelStatus device_open(const KeelOptions* options, int32_t index, KeelDevice** device) {
  if (index < 0 || (index > 0 && index >= options->device_count)) {
    return fail(KEEL_INVALID_ARGUMENT, "no device has this index");
  }
  *device = calloc(1, sizeof(KeelDevice));
  return *device ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "no memory");
}

static void device_close(KeelDevice* device) { free(device); }

static KeelStatus device_describe(KeelDevice* device, KeelDeviceInfo* info) {
  (void)device;
  snprintf(info->name, sizeof(info->name), "Example chip");
  info->total_memory = capacity;
  return KEEL_OK;
}

static KeelStatus device_free_memory(KeelDevice* device, uint64_t* bytes) {
  pthread_mutex_lock(&mutex);
  *bytes = capacity - device->used;
  pthread_mutex_unlock(&mutex);
  return KEEL_OK;
}

static KeelStatus pinned_allocate(KeelDevice* device, size_t size, void** address) {
  (void)device;
  return posix_memalign(address, 512, size) == 0 ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "no memory");
}

static void pinned_free(KeelDevice* device, void* address, size_t size) {
  (void)device, (void)size;
  free(address);
}

static KeelStatus memory_allocate(KeelDevice* device, size_t size, void** address) {
  pthread_mutex_lock(&mutex);
  const bool fits = size <= capacity - device->used && pinned_allocate(device, size, address) == KEEL_OK;
  if (fits) {
    device->used += size;
    *address = flip(*address);
  }
  pthread_mutex_unlock(&mutex);
  return fits ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "the device is full");
}

static void memory_free(KeelDevice* device, void* address, size_t size) {
  free(flip(address));
  pthread_mutex_lock(&mutex);
  device->used -= size;
  pthread_mutex_unlock(&mutex);
}

/* Tasks. These need the lock. */

static Task* hold(Task* task) {
  if (task) {
    ++task->holders;
  }
  return task;
}

static void let_go(Task* task) {
  if (task && --task->holders == 0) {
    free(task);
  }
}

static Task* push(KeelStream* stream, Task* after, KeelCallback callback, const void* payload, size_t size) {
  Task* task = malloc(sizeof(Task) + size);
  if (task) {
    *task = (Task){.after = hold(after), .callback = callback, .holders = 1};
    memcpy(task->payload, size ? payload : "", size);
    *(stream->last ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    pthread_cond_broadcast(&changed);
  }
  return task;
}

static KeelStatus unlock(const Task* pushed) {
  pthread_mutex_unlock(&mutex);
  return pushed ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "no memory");
}

/* Streams */

static void* work(void* argument) {
  KeelStream* stream = argument;
  pthread_mutex_lock(&mutex);
  while (!stream->stopping) {
    Task* task = stream->first;
    if (!task || (task->after && !task->after->done)) {
      pthread_cond_wait(&changed, &mutex);
      continue;
    }
    pthread_mutex_unlock(&mutex);
    if (task->callback) {
      task->callback(task->payload);
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    pthread_mutex_lock(&mutex);
    task->time_ms = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    task->done = true;
    stream->first = task->next;
    stream->last = task->next ? stream->last : NULL;
    let_go(task->after);
    let_go(task);
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&mutex);
  return NULL;
}

/* Waits for the task that `*slot` names now. */
static KeelStatus await(Task* const* slot, uint32_t timeout_ms) {
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  const int64_t nanoseconds = end.tv_nsec + (int64_t)timeout_ms * 1000000;
  end = (struct timespec){.tv_sec = end.tv_sec + nanoseconds / 1000000000, .tv_nsec = nanoseconds % 1000000000};
  pthread_mutex_lock(&mutex);
  Task* task = hold(*slot);
  while (task && !task->done && timeout_ms && pthread_cond_timedwait(&changed, &mutex, &end) == 0) {
  }
  const bool done = !task || task->done;
  let_go(task);
  pthread_mutex_unlock(&mutex);
  return done ? KEEL_OK : KEEL_NOT_READY;
}

static KeelStatus stream_call(KeelStream* stream, KeelCallback callback, const void* payload, size_t size) {
  pthread_mutex_lock(&mutex);
  return unlock(push(stream, NULL, callback, payload, size));
}

static KeelStatus stream_create(KeelDevice* device, int32_t priority, KeelStream** stream) {
  (void)device, (void)priority;
  KeelStream* made = calloc(1, sizeof(KeelStream));
  if (!made || pthread_create(&made->thread, NULL, work, made) != 0) {
    free(made);
    return fail(KEEL_FAILED, "cannot start a thread");
  }
  made->native = (ChipQueue){made, stream_call};
  *stream = made;
  return KEEL_OK;
}

static void stream_destroy(KeelStream* stream) {
  pthread_mutex_lock(&mutex);
  stream->stopping = true;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
  pthread_join(stream->thread, NULL);
  free(stream);
}

static KeelStatus stream_query(KeelStream* stream) { return await(&stream->last, 0); }

static KeelStatus stream_synchronize(KeelStream* stream, uint32_t ms) { return await(&stream->last, ms); }

static KeelStatus stream_wait_event(KeelStream* stream, KeelEvent* event) {
  pthread_mutex_lock(&mutex);
  return unlock(push(stream, event->record, NULL, NULL, 0));
}

static KeelStatus stream_native(KeelStream* stream, void** native) {
  *native = &stream->native;
  return KEEL_OK;
}

/* Events */

static KeelStatus event_create(KeelDevice* device, int32_t timing, KeelEvent** event) {
  (void)device, (void)timing;
  *event = calloc(1, sizeof(KeelEvent));
  return *event ? KEEL_OK : fail(KEEL_OUT_OF_MEMORY, "no memory");
}

static void event_destroy(KeelEvent* event) {
  pthread_mutex_lock(&mutex);
  let_go(event->record);
  pthread_mutex_unlock(&mutex);
  free(event);
}

static KeelStatus event_record(KeelEvent* event, KeelStream* stream) {
  pthread_mutex_lock(&mutex);
  Task* record = hold(push(stream, NULL, NULL, NULL, 0));
  if (record) {
    let_go(event->record);
    event->record = record;
  }
  return unlock(record);
}

static KeelStatus event_query(KeelEvent* event) { return await(&event->record, 0); }

static KeelStatus event_synchronize(KeelEvent* event, uint32_t ms) { return await(&event->record, ms); }

static KeelStatus event_elapsed(KeelEvent* start, KeelEvent* end, double* milliseconds) {
  pthread_mutex_lock(&mutex);
  const bool done = start->record->done && end->record->done;
  *milliseconds = end->record->time_ms - start->record->time_ms;
  pthread_mutex_unlock(&mutex);
  return done ? KEEL_OK : KEEL_NOT_READY;
}

/* Copies */

static KeelStatus copy(KeelDevice* device, void* to, const void* from, size_t size, KeelCopyKind kind) {
  (void)device;
  memcpy(kind == KEEL_DEVICE_TO_HOST ? to : flip(to), kind == KEEL_HOST_TO_DEVICE ? from : flip(from), size);
  return KEEL_OK;
}

typedef struct {
  void* to;
  const void* from;
  size_t size;
  KeelCopyKind kind;
} Copy;

static void run_copy(const void* payload) {
  const Copy* queued = payload;
  copy(NULL, queued->to, queued->from, queued->size, queued->kind);
}

static KeelStatus copy_async(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind) {
  return stream_call(stream, run_copy, &(Copy){to, from, size, kind}, sizeof(Copy));
}

const KeelDriver* keel_driver(void) {
  /* clang-format off */
  static const KeelDriver table = {
      sizeof(KeelDriver), KEEL_DRIVER_MAJOR, KEEL_DRIVER_MINOR, "example", .capabilities = 0, last_error,
      device_count, device_open, device_close, device_describe, device_free_memory,
      memory_allocate, memory_free, pinned_allocate, pinned_free,
      stream_create, stream_destroy, stream_query, stream_synchronize, stream_wait_event, stream_call,
      event_create, event_destroy, event_record, event_query, event_synchronize, event_elapsed, copy, copy_async,
      .stream_native = stream_native};
  /* clang-format on */
  return &table;
}
