#include "infer/types.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <mutex>
#include <set>

#include "execute/cpu_kernel.h"
#include "infer/rehearsal.h"
#include "plan/layout.h"

namespace keel::ops {
namespace {

// Zeros are valid indices, and ones valid divisors.
at::Tensor one_element_of(const Call& call, const Call::Operand& operand) {
  const at::Tensor& real = *operand.tensor;
  Layout layout(real);
  if (operand.by_value) {
    return layout.cpu_view(const_cast<void*>(real.const_data_ptr()));
  }
  for (int64_t& size : layout.sizes) {
    size = std::min<int64_t>(size, 1);
  }
  // An empty `out` is resized without a warning, whose shapes would not be the program's.
  if (call.op().parameters[operand.parameter].is_out) {
    layout.sizes = {0};
  }
  layout.strides.assign(layout.sizes.size(), 1);
  // The CPU would write a number that does not fit its type into a single element.
  if (call.op().stem() == "fill" && operand.written && real.numel() > 1) {
    layout.sizes[0] = 2;
    layout.strides[0] = 0;
  }
  layout.is_plain = false;
  const c10::Storage storage(c10::Storage::use_byte_size_t(), real.element_size(), c10::GetCPUAllocator(),
                             /*resizable=*/true);
  std::memset(storage.mutable_data(), 0, storage.nbytes());
  const at::Tensor tensor = layout.cpu_view(storage, 0);
  const bool needs_ones = call.op().pointwise || call.op().definition.has(Traits::kNeedsOnes);
  return needs_ones && c10::isIntegralType(layout.dtype, /*includeBool=*/false) ? tensor.fill_(1) : tensor;
}

// A signature is the operator, its tensors' types, and all else but sizes and numbers.
std::vector<uint64_t> signature(const Call& call) {
  std::vector<uint64_t> words{reinterpret_cast<uintptr_t>(&call.op()), call.state().deterministic,
                              static_cast<uint64_t>(call.state().default_dtype)};
  for (const Call::Operand& operand : call.operands()) {
    const uint64_t word = (static_cast<uint64_t>(operand.tensor->scalar_type()) << 16) |
                          (uint64_t{operand.parameter} << 4) | 8U | (operand.tensor->is_neg() ? 4U : 0U) |
                          (operand.tensor->dim() == 0 ? 2U : 0U) | (operand.tensor->numel() == 0 ? 1U : 0U);
    if (std::find(words.begin() + 3, words.end(), word) ==
        words.end()) {  // Otherwise each length of a list would have its own signature.
      words.push_back(word);
    }
  }
  const auto& parameters = call.op().handle.schema().arguments();
  for (size_t index = 0; index < parameters.size(); ++index) {
    const c10::IValue& value = call.arguments()[index];
    if (value.isInt() && parameters[index].name() == "dtype") {
      words.push_back(value.toInt());
    } else if (value.isString()) {
      words.push_back(std::hash<std::string_view>()(value.toStringView()));
    } else {
      words.push_back(value.isScalar() ? static_cast<uint64_t>(value.toScalar().type()) : UINT64_MAX);
    }
  }
  return words;
}

struct Accepted {
  std::mutex mutex;
  std::set<std::vector<uint64_t>> signatures;
};

Accepted& accepted() {
  static auto* const instance = new Accepted;
  return *instance;
}

// A kernel that takes floating-point numbers at all takes float32.
bool is_all_float32(const Call& call) {
  return std::ranges::all_of(call.operands(), [](const Call::Operand& operand) {
    const c10::ScalarType type = operand.tensor->scalar_type();
    return type == c10::kFloat || (type == c10::kLong && operand.parameter > 1);
  });
}

}  // namespace

std::optional<torch::jit::Stack> run_on_one_element(const Call& call) {
  const KernelScope scope;
  try {
    const Call::Operand* next = call.operands().data();
    auto stack = map_all_tensors(call.arguments(), [&](const at::Tensor&) { return one_element_of(call, *next++); });
    replace_devices(stack, c10::kCPU);
    if (call.op().generator >= 0) {
      stack[call.op().generator] = at::detail::createCPUGenerator();
    }
    CpuKernel(call.op().handle, stack)(stack);
    return stack;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

bool has_accepted_types(const Call& call) {
  if (const std::scoped_lock lock(accepted().mutex); accepted().signatures.contains(signature(call))) {
    return true;
  }
  if (call.op().inference != Operator::Inference::kGeneral && call.op().inference != Operator::Inference::kFormula &&
      run_on_one_element(call)) {
    remember_accepted_types(call);
    return true;
  }
  return is_all_float32(call) && !is_small(call);
}

void remember_accepted_types(const Call& call) {
  const std::scoped_lock lock(accepted().mutex);
  accepted().signatures.insert(signature(call));
}

}  // namespace keel::ops
