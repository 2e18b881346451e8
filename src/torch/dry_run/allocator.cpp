#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include "dry_run/cpu_tensors.h"
#include "execute/allocations.h"
#include "observers/dry_run.h"
#include "runtime/redirect.h"

namespace keel::dry_run {
namespace {

using observers::DryRun;

c10::Allocator* g_usual = nullptr;

constinit thread_local std::optional<size_t> t_always_allowed;

void release(void* address) {
  if (const size_t size = DryRun::instance().knowledge.remove_host_block(address); size > DryRun::kSmallBytes) {
    munmap(address, size);
  } else {
    g_usual->raw_deallocate(address);
  }
}

void* reserve(size_t size) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(address != MAP_FAILED, "keel: the system has no addresses for a CPU tensor of ", format_bytes(size),
              ". A dry run needs `ulimit -v` to be unlimited, and vm.overcommit_memory not to be 2.");
  return address;
}

class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    void* address = size > DryRun::kSmallBytes ? reserve(size) : g_usual->raw_allocate(size);
    if (address != nullptr) {
      DryRun::instance().knowledge.add_host_block(address, size);
    }
    c10::DataPtr data(address, address, release, c10::kCPU);
    if (t_always_allowed && size > DryRun::kSmallBytes &&
        !DryRun::instance().knowledge.touch_on_host({address, size},
                                                    size <= *t_always_allowed ? SIZE_MAX : DryRun::kHostBudget)) {
      throw ops::Allocations::TooLarge(size);
    }
    return data;
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
};

}  // namespace

Budgeted::Budgeted(size_t always_allowed) { t_always_allowed = always_allowed; }

Budgeted::~Budgeted() { t_always_allowed.reset(); }

void reserve_large_tensors() {
  g_usual = c10::GetCPUAllocator();
  c10::SetCPUAllocator(new Allocator, /*priority=*/UINT8_MAX);
  // Python's storages, which torch.save() copies into, pass by the allocator that is set.
  redirect_calls("libtorch_python.so", "gives Python's storages the dry run's allocator",
                 {{{.symbol = "_ZN3c1022GetDefaultCPUAllocatorEv",
                    .replacement = reinterpret_cast<void*>(c10::GetCPUAllocator)}}});
}

}  // namespace keel::dry_run
