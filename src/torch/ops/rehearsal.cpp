#include "ops/rehearsal.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <cstring>
#include <map>
#include <mutex>

#include "ops/layout.h"

namespace keel::ops {
namespace {

// Zeros are valid indices, and ones valid divisors.
enum class Fill : uint8_t { kZeros, kOnes };

at::Tensor stand_in(const Call::Operand& operand, Fill fill) {
  const at::Tensor& real = *operand.tensor;
  if (operand.by_value) {
    return Layout(real).cpu_view(const_cast<void*>(real.const_data_ptr()));
  }
  c10::DimVector sizes(real.sizes());
  for (int64_t& size : sizes) {
    size = std::min<int64_t>(size, 1);
  }
  at::Tensor tensor(at::detail::empty_cpu(sizes, real.scalar_type()));
  if (tensor.numel() != 0) {
    std::memset(tensor.mutable_data_ptr(), 0, tensor.itemsize());
  }
  return fill == Fill::kOnes && c10::isIntegralType(real.scalar_type(), /*includeBool=*/false) ? tensor.fill_(1)
                                                                                               : tensor;
}

torch::jit::Stack run_on_stand_ins(const Call& call, Fill fill) {
  const KernelScope scope;
  size_t next = 0;
  auto stack =
      map_all_tensors(call.arguments(), [&](const at::Tensor&) { return stand_in(call.operands()[next++], fill); });
  if (call.op().generator >= 0) {
    stack[call.op().generator] = at::detail::createCPUGenerator();
  }
  call.op().handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack;
}

bool is_about_types(const c10::Error& error) {
  const std::string_view message = error.msg();
  return message.find("not implemented for") != std::string_view::npos ||
         message.find("type") != std::string_view::npos;
}

// The operator, its tensors' types, and all else but sizes and numbers.
std::vector<uint64_t> signature(const Call& call) {
  std::vector<uint64_t> words{reinterpret_cast<uintptr_t>(&call.op())};
  for (const Call::Operand& operand : call.operands()) {
    const uint64_t word = (static_cast<uint64_t>(operand.tensor->scalar_type()) << 16) | (operand.parameter << 2) |
                          (operand.tensor->dim() == 0 ? 2 : 0) | (operand.tensor->numel() == 0 ? 1 : 0);
    if (std::ranges::find(words, word) == words.end()) {  // Or every length of a list would have its own.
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

}  // namespace

std::optional<torch::jit::Stack> rehearse(const Call& call) {
  try {
    return run_on_stand_ins(call, Fill::kOnes);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

bool accepts_types(const Call& call) {
  struct Answers {
    std::mutex mutex;
    std::map<std::vector<uint64_t>, bool> by_signature;
  };
  static auto* const answers = new Answers;

  auto key = signature(call);
  if (const std::scoped_lock lock(answers->mutex); answers->by_signature.contains(key)) {
    return answers->by_signature[key];
  }
  bool accepted = true;
  try {
    run_on_stand_ins(call, Fill::kZeros);
  } catch (const c10::Error& error) {
    accepted = !is_about_types(error);  // Most other errors come from the stand-ins' sizes.
  }
  const std::scoped_lock lock(answers->mutex);
  answers->by_signature.emplace(std::move(key), accepted);
  return accepted;
}

}  // namespace keel::ops
