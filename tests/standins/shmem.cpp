// A stand-in for NVSHMEM and for Ascend's SHMEM library. The ranks' heaps lie side by side in one file, whose path is
// the unique id. With OLD it is an Ascend release before 1.5.0.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <thread>

#include "chip.h"

namespace {

using chip::require;
using chip::Stream;

constexpr size_t kHeap = size_t{64} << 20;

struct Heaps {
  std::byte* real = nullptr;
  std::byte* on_device = nullptr;
  int rank = 0;
  int size = 0;
  size_t used = 0;
} g_heaps;

struct Arguments {
  int rank;
  int size;
  const char* path;
} g_arguments;

int name_file(char* path) {
  const int file = memfd_create("standin-heaps", 0);
  std::snprintf(path, 100, "/proc/%d/fd/%d", getpid(), file);
  return ftruncate(file, 8 * kHeap);
}

int start(unsigned flags) {
  require(flags == 8 && g_heaps.real == nullptr, "the library starts once, from a unique id");
  const size_t bytes = g_arguments.size * kHeap;
  void* real = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, open(g_arguments.path, O_RDWR), 0);
  g_heaps = {.real = static_cast<std::byte*>(real),
             .on_device = static_cast<std::byte*>(chip::expose(*chip::context(), real, bytes)),
             .rank = g_arguments.rank,
             .size = g_arguments.size};
  return real != MAP_FAILED ? 0 : 1;
}

// Neither aligned nor zeroed.
void* allocate(size_t size) {
  if (size + 32 > kHeap - g_heaps.used) {
    return nullptr;
  }
  const size_t offset = (g_heaps.rank * kHeap) + g_heaps.used + 16;
  g_heaps.used += (size + 31) / 16 * 16;
  std::memset(g_heaps.real + offset, 0xff, size);
  return g_heaps.on_device + offset;
}

size_t offset_at(const void* address, int rank) {
  const size_t offset = static_cast<const std::byte*>(address) - g_heaps.on_device - (g_heaps.rank * kHeap);
  require(offset < kHeap && rank >= 0 && rank < g_heaps.size, "a remote operand is the local symmetric address");
  return (rank * kHeap) + offset;
}

void* remote(const void* address, int rank) { return g_heaps.on_device + offset_at(address, rank); }

bool is_over_network(int rank) { return rank != g_heaps.rank && chip::has("STANDIN_NETWORK"); }

// If a launch fails, NVSHMEM ends the process, and Ascend's library only logs it.
void transfer(std::string_view library, void* to, const void* from, const void* local, size_t size, int rank,
              Stream* stream) {
  const auto offset = static_cast<size_t>(static_cast<const std::byte*>(local) - g_heaps.on_device);
  require(!is_over_network(rank) || offset < g_heaps.size * kHeap,
          "over a network, the local buffer is symmetric or registered");
  if (!chip::is_lost()) {
    stream->push_copy(to, from, size);
  } else if (library == "nvshmem") {
    _exit(255);
  } else {
    chip::last_error() = 507011;
  }
}

template <class Word>
void signal(Word* address, Word value, bool add, int rank, Stream* stream) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(g_heaps.real + offset_at(address, rank)));
  stream->push([=] { add ? word += value : word = value; });
}

template <class Word>
void wait(Word* address, Word value, bool exactly, Stream* stream) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(g_heaps.real + offset_at(address, g_heaps.rank)));
  stream->push([=] {
    while (exactly ? word != value : word < value) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
}

}  // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))

// What the two libraries have in common.
#define DEFINE_SHMEM(prefix)                                                                                    \
  EXPORTED void* prefix##_malloc(size_t size) { return allocate(size); }                                        \
  EXPORTED void prefix##_free(void* address) { offset_at(address, 0); }                                         \
  EXPORTED void* prefix##_ptr(const void* address, int rank) {                                                  \
    return is_over_network(rank) ? nullptr : remote(address, rank);                                             \
  }                                                                                                             \
  EXPORTED void prefix##x_putmem_on_stream(void* to, const void* from, size_t size, int rank, Stream* stream) { \
    transfer(#prefix, remote(to, rank), from, from, size, rank, stream);                                        \
  }                                                                                                             \
  EXPORTED void prefix##x_getmem_on_stream(void* to, const void* from, size_t size, int rank, Stream* stream) { \
    transfer(#prefix, to, remote(from, rank), to, size, rank, stream);                                          \
  }

DEFINE_SHMEM(nvshmem)
DEFINE_SHMEM(aclshmem)

#ifndef OLD
EXPORTED void nvshmemx_quiet_on_stream(Stream* /*stream*/) {}
EXPORTED void aclshmemx_quiet_on_stream(Stream* /*stream*/) {}
#endif

EXPORTED int nvshmemx_get_uniqueid(char* id) { return name_file(id + 4); }
EXPORTED int nvshmemx_hostlib_init_attr(unsigned flags, void* /*attributes*/) { return start(flags); }

EXPORTED int nvshmemx_set_attr_uniqueid_args(int rank, int size, const char* id, const int* attributes) {
  require(attributes[0] == 65536 + 144 && attributes[4] == 65536 + 128 && attributes[6] == 65536 + 24,
          "each struct has its version");
  return g_arguments = {.rank = rank, .size = size, .path = id + 4}, 0;
}

EXPORTED void nvshmemx_signal_op_on_stream(uint64_t* word, uint64_t value, int op, int rank, Stream* stream) {
  require(op == 9 || op == 10, "NVSHMEM sets with 9 and adds with 10");
  signal(word, value, op == 10, rank, stream);
}

EXPORTED void nvshmemx_signal_wait_until_on_stream(uint64_t* word, int comparison, uint64_t value, Stream* stream) {
  require(comparison == 0 || comparison == 5, "in NVSHMEM, at least is 5");
  wait(word, value, comparison == 0, stream);
}

EXPORTED int32_t aclshmemx_set_conf_store_tls(bool /*enable*/, const char* /*info*/, uint32_t /*size*/) { return 0; }
EXPORTED int aclshmemx_get_uniqueid(char* id) { return name_file(id + 12); }
EXPORTED int aclshmemx_init_attr(unsigned flags, void* /*attributes*/) { return start(flags); }

EXPORTED int aclshmemx_set_attr_uniqueid_args(int rank, int size, int64_t heap, const char* id, const int* attributes) {
  require(heap >= 1 << 20 && attributes[20] == 65536 + 24 && attributes[21] == 1 && attributes[22] == 120,
          "the caller sets the defaults");
  return g_arguments = {.rank = rank, .size = size, .path = id + 12}, 0;
}

EXPORTED void aclshmemx_signal_op_on_stream(int32_t* word, int32_t value, int op, int rank, Stream* stream) {
  require(op == 0 || op == 1, "Ascend sets with 0 and adds with 1");
  require(op == 0 || !is_over_network(rank), "over a network, Ascend cannot add");
  signal(word, value, op == 1, rank, stream);
}

EXPORTED void aclshmemx_signal_wait_until_on_stream(int32_t* word, int comparison, int32_t value, Stream* stream) {
  require(comparison == 0 || comparison == 3, "on Ascend, at least is 3");
  wait(word, value, comparison == 0, stream);
}
