#include "dispatch/kernel_table.h"

#include <c10/util/Type.h>

namespace keel::ops {

using c10::impl::OperatorEntry;

OperatorEntry& entry_of(const c10::OperatorHandle& handle);
Kernels& kernels_of(OperatorEntry& entry, c10::DispatchKey key);
const c10::OperatorKernel* functor_of(const c10::KernelFunction& kernel);

// An explicit instantiation may name private members.
template <auto definition, auto kernels, auto boxed, auto functor>
struct DispatcherAccess {
  friend OperatorEntry& entry_of(const c10::OperatorHandle& handle) { return (handle.*definition)->op; }
  friend Kernels& kernels_of(OperatorEntry& entry, c10::DispatchKey key) { return (entry.*kernels).at(key); }
  friend const c10::OperatorKernel* functor_of(const c10::KernelFunction& kernel) {
    return ((kernel.*boxed).*functor).get();
  }
};
template struct DispatcherAccess<&c10::OperatorHandle::operatorDef_, &OperatorEntry::kernels_,
                                 &c10::KernelFunction::boxed_kernel_func_, &c10::BoxedKernel::functor_>;

Kernels& kernels_for(const c10::OperatorHandle& handle, c10::DispatchKey key) {
  return kernels_of(entry_of(handle), key);
}

void refresh_kernels(const c10::OperatorHandle& handle, c10::DispatchKey key) {
  entry_of(handle).updateFallback(c10::Dispatcher::singleton(), key);
}

bool is_python(const c10::KernelFunction& kernel) {
  const c10::OperatorKernel* functor = functor_of(kernel);
  return functor != nullptr && c10::demangle(typeid(*functor).name()).ends_with("::PythonKernelHolder");
}

}  // namespace keel::ops
