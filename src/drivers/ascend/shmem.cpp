// The symmetric extension over Ascend's SHMEM library.

#include "../common/shmem.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>

#include "stream.h"

namespace keel::ascend {
namespace {

// Reads the variable that Ascend's own PyTorch backend reads: a number, with k, m, g or t after it.
int64_t heap_size() {
  const char* text = std::getenv("NPU_SHMEM_SYMMETRIC_SIZE");  // NOLINT(concurrency-mt-unsafe)
  char* end = nullptr;
  const double number = std::strtod(text != nullptr ? text : "1g", &end);
  std::string unit(end);
  std::erase_if(unit, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const bool ends_well = unit.size() <= 1 || unit.substr(1) == "b" || unit.substr(1) == "ib";
  const size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  const double bytes = ends_well && power <= 4 ? std::ldexp(number, 10 * static_cast<int>(power)) : 0;
  if (std::isnan(bytes) || bytes < 1 || bytes > 1e15) {
    throw driver::Failure("NPU_SHMEM_SYMMETRIC_SIZE is not valid: expected a size such as 512m or 2g");
  }
  return static_cast<int64_t>(bytes);
}

class AscendShmem {
 public:
  struct Id {
    int32_t version = 0;
    int rank = 0;
    int size = 0;
    std::array<char, 124> bytes{};
  };

  // TLS is off, as in Ascend's own PyTorch backend, since with it the library's start-up needs certificates.
  AscendShmem() { driver::succeed(set_tls_(false, nullptr, 0), "aclshmemx_set_conf_store_tls"); }

  Id new_id() const {
    Id id;
    driver::succeed(get_id_(&id), "aclshmemx_get_uniqueid");
    return id;
  }

  void start(Id id, int rank, int size) const {
    Attributes attributes;
    driver::succeed(set_id_(rank, size, heap_size(), &id, &attributes), "aclshmemx_set_attr_uniqueid_args");
    driver::succeed(init_(kWithUniqueId, &attributes), "aclshmemx_init_attr");
  }

  const driver::ShmemFunctions& functions() const { return functions_; }

  struct Binding {
    explicit Binding(KeelDevice* device) { bind(device); }
  };

  // The library only logs a failure, but ACL remembers it.
  template <class Call>
  static void checked(KeelStream* /*stream*/, const Call& call) {
    const auto take_error = [] { return api().GetLastError != nullptr ? api().GetLastError(kThisThread) : 0; };
    take_error();
    call();
    check(take_error(), "Ascend's SHMEM library");
  }

  static void* handle(KeelStream* stream) { return stream->handle; }

  static void clear(KeelDevice* device, void* address, size_t size) {
    const KeelStream stream(device);
    KEEL_ACL(MemsetAsync, address, size, 0, size, stream.handle);
    KEEL_ACL(SynchronizeStream, stream.handle);
  }

  void signal(KeelStream* stream, void* word, KeelSignal how, int64_t value, int rank) const {
    signal_(word, narrow(value), how == KEEL_SIGNAL_SET ? kSet : kAdd, rank, stream->handle);
  }

  void wait(KeelStream* stream, void* word, KeelAwait how, int64_t value) const {
    wait_(word, how == KEEL_AWAIT_EQUAL ? kEqual : kAtLeast, narrow(value), stream->handle);
  }

 private:
  static constexpr unsigned kWithUniqueId = 8;
  static constexpr int kSet = 0;
  static constexpr int kAdd = 1;
  static constexpr int kEqual = 0;
  static constexpr int kAtLeast = 3;

  // This layout has changed between releases.
  struct Attributes {
    int rank = 0;
    int size = 0;
    std::array<char, 64> address{};
    uint64_t heap_size = 0;
    int version = (1 << 16) + 24;
    int engine = 1;
    std::array<uint32_t, 3> timeouts{120, 120, 120};
    int32_t socket = -1;
    void* arguments = nullptr;
    uint64_t instance = 0;
  };

  // A signal is the low half of the table's word.
  static int32_t narrow(int64_t value) {
    if (!std::in_range<int32_t>(value)) {
      throw driver::Failure("Ascend's signals have 32 bits", KEEL_INVALID_ARGUMENT);
    }
    return static_cast<int32_t>(value);
  }

  driver::Library library_{{"libshmem.so"}, "symmetric memory on Ascend needs CANN's SHMEM library, 1.5.0 or later"};
  int32_t (*set_tls_)(bool, const char*, uint32_t) = library_.required("aclshmemx_set_conf_store_tls");
  int (*get_id_)(Id*) = library_.required("aclshmemx_get_uniqueid");
  int (*set_id_)(int, int, int64_t, Id*, Attributes*) = library_.required("aclshmemx_set_attr_uniqueid_args");
  int (*init_)(unsigned, Attributes*) = library_.required("aclshmemx_init_attr");
  driver::ShmemFunctions functions_{.allocate = library_.required("aclshmem_malloc"),
                                    .free = library_.required("aclshmem_free"),
                                    .address_at = library_.required("aclshmem_ptr"),
                                    .put = library_.required("aclshmemx_putmem_on_stream"),
                                    .get = library_.required("aclshmemx_getmem_on_stream"),
                                    .quiet = library_.required("aclshmemx_quiet_on_stream")};
  void (*signal_)(void*, int32_t, int, int, void*) = library_.required("aclshmemx_signal_op_on_stream");
  void (*wait_)(void*, int, int32_t, void*) = library_.required("aclshmemx_signal_wait_until_on_stream");
};

}  // namespace

const KeelSymmetric* symmetric() { return driver::Shmem<AscendShmem>::table(); }

}  // namespace keel::ascend
