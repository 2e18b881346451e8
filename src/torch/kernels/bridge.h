#pragma once

#include <ATen/CPUFunctions.h>
#include <ATen/Functions.h>
#include <ATen/NativeFunctions.h>
#include <ATen/TensorOperators.h>
#include <keel/diopi_operators.h>

#include "common/whole_operators.h"

// The bundled kernel library `aten`: DIOPI's operators on ATen's CPU kernels. KEEL_KERNELS=aten loads it.
//
// Ordering: a function computes on the calling thread, and has finished when it returns.
// Lifetime: it borrows the memory behind its handles for the call alone.
// Failure: no exception leaves the library. It returns a status, and diopiGetLastErrorString() gives the reason.
namespace keel::kernels {

using Context = diopiContextHandle_t;
using Out = diopiTensorHandle_t;
using In = diopiConstTensorHandle_t;
using Number = const diopiScalar_t*;
using Sizes = diopiSize_t;

// Turns one call's arguments into ATen's.
//
// Each thread keeps a row of tensor shells, which are pointed at the data and used again by the next call. They are
// filled only through the runtime's functions, so any runtime will do, and no caller's tensor is ever touched.
class Bridge {
 public:
  Bridge();
  Bridge(const Bridge&) = delete;
  Bridge& operator=(const Bridge&) = delete;
  ~Bridge();

  // These throw for null.
  at::Tensor& operator()(Out tensor);
  const at::Tensor& operator()(In tensor);
  at::Scalar operator()(Number number) const;
  at::Generator operator()(diopiGeneratorHandle_t generator);
  at::IntArrayRef operator()(Sizes sizes) const { return {sizes.data, static_cast<size_t>(sizes.len)}; }

  const std::optional<at::Tensor>& optional(In tensor);
  std::optional<at::Scalar> optional(Number number) const;

  // A null tensor in it is undefined.
  at::TensorList list(const In* tensors, int64_t count);

  // Wraps a number in a tensor, as ATen does with a Python number.
  const at::Tensor& wrapped(Number number);

  // Throws if a kernel resized an output, which means that the caller gave it the wrong shape.
  void check_outputs() const;

 private:
  struct Shell;
  struct Row;

  static Row& own_row();
  Shell& next_shell();
  Shell& shell_for(In tensor);

  Row& row_;
  size_t used_ = 0;
  size_t lists_ = 0;
  c10::impl::ExcludeDispatchKeyGuard below_autograd_;
};

// Copies a result, which may differ in shape but not in its number of elements, unless it is there already.
at::Tensor& store(at::Tensor& out, const at::Tensor& result);

// Stores three results for which ATen has no out form. Those that are null are not wanted.
void store_three(Bridge& t, std::array<Out, 3> outs, const std::tuple<at::Tensor, at::Tensor, at::Tensor>& results);

inline std::optional<int64_t> if_given(const int64_t* number) {
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

// Keeps the exception being handled for diopiGetLastErrorString().
diopiError_t fail() noexcept;

template <class Kernel>
diopiError_t bridged(const Kernel& kernel) noexcept {
  try {
    Bridge bridge;
    kernel(bridge);
    bridge.check_outputs();
    return diopiSuccess;
  } catch (...) {
    return fail();
  }
}

}  // namespace keel::kernels
