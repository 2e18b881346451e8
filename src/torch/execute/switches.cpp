#include "execute/switches.h"

#include <mutex>

#include "runtime/redirect.h"

namespace keel::ops {
namespace {

using at::Context;

constinit thread_local const KernelState* t_state = nullptr;

c10::ScalarType default_scalar_type() {
  return t_state != nullptr ? t_state->default_dtype : c10::get_default_dtype_as_scalartype();
}

caffe2::TypeMeta default_dtype() { return c10::scalarTypeToTypeMeta(default_scalar_type()); }

caffe2::TypeMeta default_complex_dtype() {
  if (t_state == nullptr) {
    return c10::get_default_complex_dtype();
  }
  const c10::ScalarType real = t_state->default_dtype;
  return c10::scalarTypeToTypeMeta(real == c10::kHalf || real == c10::kDouble ? c10::toComplexType(real)
                                                                              : c10::kComplexFloat);
}

bool mkldnn(const Context& context) { return t_state != nullptr ? t_state->mkldnn : context.userEnabledMkldnn(); }

bool nnpack(const Context& context) { return t_state != nullptr ? t_state->nnpack : context.userEnabledNNPACK(); }

bool half_reductions(const Context& context) {
  return t_state != nullptr ? t_state->half_reductions : context.allowFP16ReductionCPU();
}

bool deterministic(const Context& context) {
  return t_state != nullptr ? t_state->deterministic : context.deterministicAlgorithms();
}

bool only_warns(const Context& context) {
  return t_state != nullptr ? t_state->only_warns : context.deterministicAlgorithmsWarnOnly();
}

bool fills_new_memory(const Context& context) {
  return t_state != nullptr ? t_state->fills_new_memory : context.deterministicFillUninitializedMemory();
}

at::Float32Precision precision(const Context& context, at::Float32Backend backend, at::Float32Op op) {
  if (t_state == nullptr || backend != at::Float32Backend::MKLDNN || op == at::Float32Op::ALL) {
    return context.float32Precision(backend, op);
  }
  const int others = op == at::Float32Op::CONV ? t_state->convolution_precision : t_state->recurrent_precision;
  return static_cast<at::Float32Precision>(op == at::Float32Op::MATMUL ? t_state->matmul_precision : others);
}

template <class Function>
Redirection to(std::string_view symbol, Function* replacement) {
  return {.symbol = symbol, .replacement = reinterpret_cast<void*>(replacement)};
}

}  // namespace

void redirect_switches() {
  static std::once_flag once;
  std::call_once(once, [] {
    const std::array getters{
        to("_ZN3c1031get_default_dtype_as_scalartypeEv", default_scalar_type),
        to("_ZN3c1017get_default_dtypeEv", default_dtype),
        to("_ZN3c1025get_default_complex_dtypeEv", default_complex_dtype),
        to("_ZNK2at7Context17userEnabledMkldnnEv", mkldnn),
        to("_ZNK2at7Context17userEnabledNNPACKEv", nnpack),
        to("_ZNK2at7Context21allowFP16ReductionCPUEv", half_reductions),
        to("_ZNK2at7Context23deterministicAlgorithmsEv", deterministic),
        to("_ZNK2at7Context31deterministicAlgorithmsWarnOnlyEv", only_warns),
        to("_ZNK2at7Context36deterministicFillUninitializedMemoryEv", fills_new_memory),
        to("_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE", precision),
    };
    redirect_calls("libtorch_cpu.so", "gives a kernel the switches of its launch", getters);
  });
}

void take_switches_from(const KernelState& state) { t_state = &state; }

}  // namespace keel::ops
