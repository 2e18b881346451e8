#include "execute/cpu_kernel.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "core/warnings.h"
#include "execute/switches.h"

namespace keel::ops {
namespace {

c10::impl::LocalDispatchKeySet kernel_keys() {
  c10::impl::PODLocalDispatchKeySet keys{};
  keys.set_included(c10::default_included_set);
  keys.set_excluded(c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::python_ks);
  return keys;
}

// at::set_num_threads() would change every thread's count. These two change the calling thread's, where PyTorch was
// built with them.
void set_own_thread_count(int threads) {
  // PyTorch sets a default when a thread first asks for its count, which would undo this.
  at::get_num_threads();
  for (const char* name : {"omp_set_num_threads", "MKL_Set_Num_Threads_Local"}) {
    if (void* function = dlsym(RTLD_DEFAULT, name)) {
      reinterpret_cast<void (*)(int)>(function)(threads);
    }
  }
}

}  // namespace

void become_worker(const KernelState& state) {
  constinit thread_local KernelState current;
  if (current.word() == state.word()) [[likely]] {
    return;
  }
  const bool is_new = current.threads == 0;
  if (is_new) {
    c10::impl::_force_tls_local_dispatch_key_set(kernel_keys());
    c10::WarningUtils::set_warning_handler(&deferring_warning_handler());
    at::enableRecordFunction(false);  // PyTorch's callbacks have seen the operator at its launch.
    take_switches_from(current);
    thread_local const InsideKernel for_ever;
  }
  if (current.threads != state.threads) {
    set_own_thread_count(static_cast<int>(state.threads));
  }
  if (is_new || current.flush_denormal != state.flush_denormal) {
    at::globalContext().setFlushDenormal(state.flush_denormal);
  }
  c10::GradMode::set_enabled(state.grad_mode);
  current = state;
}

KernelScope::KernelScope() : KernelScope(c10::GradMode::is_enabled()) {}

KernelScope::KernelScope(bool grad_mode) : grad_mode_(grad_mode), keys_(kernel_keys()) {}

}  // namespace keel::ops
