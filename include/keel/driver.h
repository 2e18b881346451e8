/* The interface between Keel and a device: one table of C functions.
 *
 * A driver is a shared library that exports keel_driver(). It needs this header and nothing else of Keel.
 *
 * Versions  Keel refuses a table of another major version. Within a major version, fields are only appended, to
 *           every struct that starts with struct_size. Whoever reads one treats the fields past that size as zero.
 * Threads   Any thread may call any function at any time, with no set-up, unless its comment says otherwise. A driver
 *           whose vendor keeps a current device per thread sets it in each call. Keel makes no call in a forked child
 *           once a device is open.
 * Ordering  A stream runs its work in the order it was queued. Streams are independent of each other and of the host
 *           except through events and waits.
 * Lifetime  Queued work does not keep memory alive, and freeing memory need not wait for work. Keel frees or unmaps
 *           only what no queued work touches. Pointer arguments are borrowed for the call unless stated.
 * Failure   A function that fails changes nothing, and last_error() gives the reason. Functions that return void
 *           cannot fail. No function throws or aborts. Where the vendor's library would end the process, the driver
 *           checks what it can beforehand.
 */
#ifndef KEEL_DRIVER_H
#define KEEL_DRIVER_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KEEL_DRIVER_MAJOR 1
#define KEEL_DRIVER_MINOR 1

typedef enum KeelStatus {
  KEEL_OK = 0,
  KEEL_NOT_READY = 1, /* Not an error: work is unfinished, or a queue is full. */
  KEEL_OUT_OF_MEMORY = 2,
  KEEL_INVALID_ARGUMENT = 3,
  KEEL_FAILED = 4
} KeelStatus;

/* Bits of KeelDriver.capabilities. */
#define KEEL_HOST_ADDRESSABLE UINT64_C(1)          /* The CPU can read and write device memory through its addresses. */
#define KEEL_SYMMETRIC_ACROSS_MACHINES UINT64_C(2) /* The ranks of a window need not share a machine. */

#define KEEL_ROWS_LIMIT 1048576 /* See KeelDriver.upload_rows. */

typedef enum KeelCopyKind { KEEL_HOST_TO_DEVICE = 0, KEEL_DEVICE_TO_HOST = 1, KEEL_DEVICE_TO_DEVICE = 2 } KeelCopyKind;

/* Handles. The driver defines these structs, or casts its own pointers to them. */
typedef struct KeelDevice KeelDevice;
typedef struct KeelStream KeelStream;
typedef struct KeelEvent KeelEvent;
typedef struct KeelPage KeelPage;
typedef struct KeelWindow KeelWindow;

/* What the user asked for. Zero leaves the choice to the driver. Drivers of real hardware ignore both. */
typedef struct KeelOptions {
  size_t struct_size;
  int32_t device_count;
  uint64_t device_memory;
} KeelOptions;

/* Keel zeroes this and sets struct_size; the driver fills in the rest. */
typedef struct KeelDeviceInfo {
  size_t struct_size;
  char name[128];
  uint64_t total_memory;
  uint64_t page_granularity; /* Page sizes and addresses are multiples of this. Unused without virtual memory. */
  uint64_t lock_limit;       /* If not zero, pinned memory beyond this many bytes works but is not really locked. */
  uint64_t block_padding;    /* Kernels may read this far past a tensor's end, so Keel leaves that much after each. */
} KeelDeviceInfo;

/* Runs on a thread of the driver's and blocks its stream until it returns. It makes no driver call. `payload` is the
 * driver's copy: aligned to 8 bytes, and valid until the callback returns. */
typedef void (*KeelCallback)(const void* payload);

/* Optional: address ranges whose pages come and go. Without it Keel allocates whole segments. */
typedef struct KeelVirtualMemory {
  size_t struct_size;

  /* Reserves addresses, aligned to the page granularity. It takes none of the device's memory. */
  KeelStatus (*range_reserve)(KeelDevice* device, size_t size, void** address);
  /* Gives back a whole range in which nothing is mapped. */
  void (*range_free)(KeelDevice* device, void* address, size_t size);

  /* Takes `size` bytes of the device's memory, or returns KEEL_OUT_OF_MEMORY. */
  KeelStatus (*page_create)(KeelDevice* device, size_t size, KeelPage** page);
  /* Gives back a page that is not mapped. */
  void (*page_destroy)(KeelDevice* device, KeelPage* page, size_t size);

  /* Maps one whole page inside a range, ready for every stream to read and write. Its contents are undefined. */
  KeelStatus (*page_map)(KeelDevice* device, void* address, size_t size, KeelPage* page);
  /* Undoes exactly one page_map. The page may be mapped again, anywhere. */
  void (*page_unmap)(KeelDevice* device, void* address, size_t size);
} KeelVirtualMemory;

/* Some of a job's processes, its ranks. It is borrowed for one call. */
typedef struct KeelTeam {
  size_t struct_size;
  int32_t rank;
  int32_t size;
  const int32_t* world_ranks; /* Each member's rank in the whole job. */

  /* Collective: fills `all` with every rank's `size` bytes, by rank. If it fails, the driver's call fails. */
  KeelStatus (*gather)(void* context, const void* mine, size_t size, void* all);
  void* context;
} KeelTeam;

typedef enum KeelSignal { KEEL_SIGNAL_SET = 0, KEEL_SIGNAL_ADD = 1 } KeelSignal;

typedef enum KeelAwait {
  KEEL_AWAIT_EQUAL = 0,
  KEEL_AWAIT_TAKE = 1 /* Until the word is at least the value, which is then subtracted from it. */
} KeelAwait;

/* While a stream waits for a signal, the driver should ask this every few milliseconds, with a copy of the payload as
 * for a KeelCallback. At an answer of zero the stream goes on. A driver that cannot ask waits for ever. */
typedef struct KeelPatience {
  int32_t (*keep_waiting)(const void* payload, uint64_t waited_ms);
  const void* payload;
  size_t size;
} KeelPatience;

/* Optional: device memory that other ranks can reach. A window joins one allocation from each rank of a team. Ranks are
 * the team's, offsets count bytes from an allocation's start, and Keel has checked both. */
typedef struct KeelSymmetric {
  size_t struct_size;

  /* As memory_allocate, but the memory is zeroed. `world` is the team of all ranks, or null if there is none yet. A
   * driver may require it, and may require that all ranks allocate and free alike. */
  KeelStatus (*allocate)(KeelDevice* device, const KeelTeam* world, size_t size, void** address);
  /* Its windows are closed. Other ranks may still have theirs open. */
  void (*free)(KeelDevice* device, void* address, size_t size);

  /* Collective, with a whole allocation of the same size on every rank. An allocation may be in several windows. */
  KeelStatus (*window_open)(KeelDevice* device, const KeelTeam* team, void* address, size_t size, KeelWindow** window);
  /* Not collective. No queued work uses the window. */
  void (*window_close)(KeelWindow* window);
  /* Where this device sees that rank's allocation, or null if it does not. */
  void* (*window_address)(KeelWindow* window, int32_t rank);
  /* Zero if that rank's process is known to have ended. This is the one function that a callback may call. */
  int32_t (*window_alive)(KeelWindow* window, int32_t rank);

  /* These queue work, in which the other rank takes no part. The local side is any of the device's memory,
   * but for a rank on another machine a driver may refuse memory that is not symmetric. */
  KeelStatus (*put)(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, const void* from, size_t size);
  KeelStatus (*get)(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, void* to, size_t size);
  /* Atomically changes an aligned 64-bit word. Whoever sees the change also sees all that the stream wrote before it. A
   * driver whose signals are narrower refuses the values that do not fit. */
  KeelStatus (*signal)(KeelStream* stream, KeelWindow* window, int32_t rank, size_t offset, KeelSignal how,
                       uint64_t value);
  /* Makes the stream wait for a word of this rank's own allocation. */
  KeelStatus (*wait)(KeelStream* stream, KeelWindow* window, size_t offset, KeelAwait how, uint64_t value,
                     const KeelPatience* patience);
} KeelSymmetric;

typedef struct KeelDriver {
  size_t struct_size;
  uint16_t major; /* KEEL_DRIVER_MAJOR */
  uint16_t minor; /* KEEL_DRIVER_MINOR */
  const char* name;
  uint64_t capabilities;

  /* Why this thread's last call failed. The text is the driver's, and valid until this thread's next call. */
  const char* (*last_error)(void);

  /* Devices */

  /* Called first, possibly before a fork, so it should start no thread if the vendor allows that. */
  KeelStatus (*device_count)(const KeelOptions* options, int32_t* count);
  KeelStatus (*device_open)(const KeelOptions* options, int32_t index, KeelDevice** device);
  /* The device has no streams, events or memory left. A process may exit without closing its devices. */
  void (*device_close)(KeelDevice* device);
  KeelStatus (*device_describe)(KeelDevice* device, KeelDeviceInfo* info);
  KeelStatus (*device_free_memory)(KeelDevice* device, uint64_t* bytes);

  /* Memory. Sizes are not zero, addresses are aligned to 512 bytes, and a free repeats the allocation's size. */

  KeelStatus (*memory_allocate)(KeelDevice* device, size_t size, void** address);
  void (*memory_free)(KeelDevice* device, void* address, size_t size);
  /* Host memory that the streams of every device can copy from and to without the caller waiting. */
  KeelStatus (*pinned_allocate)(KeelDevice* device, size_t size, void** address);
  void (*pinned_free)(KeelDevice* device, void* address, size_t size);

  /* Streams
   *
   * A function that queues work returns without waiting for it. If the queue is full, it may wait a few milliseconds
   * for room and then return KEEL_NOT_READY with nothing queued; Keel calls again. A function that takes a time-out
   * returns KEEL_NOT_READY once that has passed. It may wait longer, but then Ctrl-C cannot interrupt it. */

  /* `priority` is 0, or -1 for a stream that the device should prefer. It is only a hint. */
  KeelStatus (*stream_create)(KeelDevice* device, int32_t priority, KeelStream** stream);
  /* The stream is idle, and no other thread is using it. Events recorded on it stay valid. */
  void (*stream_destroy)(KeelStream* stream);
  /* KEEL_OK if everything queued before this call has finished and its writes are visible, else KEEL_NOT_READY. */
  KeelStatus (*stream_query)(KeelStream* stream);
  /* Waits until stream_query would have returned KEEL_OK for the work queued before this call. */
  KeelStatus (*stream_synchronize)(KeelStream* stream, uint32_t timeout_ms);
  /* Queues a wait for the event's latest record, which may be on another device. Recording the event again or
   * destroying it afterwards does not change the wait. If devices cannot wait for each other, it may return
   * KEEL_NOT_READY until that record has finished. */
  KeelStatus (*stream_wait_event)(KeelStream* stream, KeelEvent* event);
  /* Queues `callback`, to be run once with a copy of the `size` bytes at `payload`. */
  KeelStatus (*stream_call)(KeelStream* stream, KeelCallback callback, const void* payload, size_t size);

  /* Events. One that was never recorded counts as finished. */

  KeelStatus (*event_create)(KeelDevice* device, int32_t timing, KeelEvent** event);
  /* Does not wait. The event's record may be unfinished. */
  void (*event_destroy)(KeelEvent* event);
  /* Makes the event stand for everything queued so far on `stream`, which belongs to the event's device. */
  KeelStatus (*event_record)(KeelEvent* event, KeelStream* stream);
  KeelStatus (*event_query)(KeelEvent* event);
  KeelStatus (*event_synchronize)(KeelEvent* event, uint32_t timeout_ms);
  /* The time between two recorded timing events of one device, or KEEL_NOT_READY if either is unfinished. */
  KeelStatus (*event_elapsed)(KeelEvent* start, KeelEvent* end, double* milliseconds);

  /* Copies. The two ranges do not overlap. KEEL_DEVICE_TO_DEVICE may name memory of two devices. */

  /* Copies now, unordered with every stream, and returns when done. Host memory may be pageable. */
  KeelStatus (*copy)(KeelDevice* device, void* to, const void* from, size_t size, KeelCopyKind kind);
  /* Queues a copy, which touches both ranges only when the stream reaches it. Host memory is pinned. For one
   * that the device cannot queue, it may return KEEL_NOT_READY until the stream is idle, and then copy at once. */
  KeelStatus (*copy_async)(KeelStream* stream, void* to, const void* from, size_t size, KeelCopyKind kind);

  /* Extensions: null where the driver has none. */
  const KeelVirtualMemory* virtual_memory;
  /* The same calls for pinned memory. Keel passes device 0, and the pages serve every device. Without it, pinned
   * requests are rounded up to powers of two. */
  const KeelVirtualMemory* pinned_virtual_memory;
  const KeelSymmetric* symmetric;
  /* Makes the stream's device current on this thread, and gives the vendor's own stream. With this function, Keel calls
   * a kernel library at the launch, and the library queues its work on that stream. Without it, a library is taken to
   * compute on the CPU, and is called from a callback. */
  KeelStatus (*stream_native)(KeelStream* stream, void** native);
  /* Like a copy_async to the device for each of `rows` pieces of `width` bytes, which start `pitch` bytes apart on both
   * sides. It writes nothing between them. `width` is less than `pitch`, and neither `pitch` nor `rows` is more than
   * KEEL_ROWS_LIMIT. Without it, a strided result of a staged operator takes one copy_async for each piece. */
  KeelStatus (*upload_rows)(KeelStream* stream, void* to, const void* from, size_t width, size_t pitch, size_t rows);
} KeelDriver;

/* The one symbol that a driver exports. The table stays valid and unchanged for the life of the process. */
__attribute__((visibility("default"))) const KeelDriver* keel_driver(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* KEEL_DRIVER_H */
