#include "ops/rehearsal.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "ops/layout.h"

namespace keel::ops {
namespace {

// Zeros are valid indices, and ones valid divisors.
enum class StandIns : uint8_t { kSmallZeros, kSmallOnes, kFullZeros };

at::Tensor stand_in(const Call::Operand& operand, StandIns kind) {
  const at::Tensor& real = *operand.tensor;
  Layout layout(real);
  if (operand.by_value) {
    return layout.cpu_view(const_cast<void*>(real.const_data_ptr()));
  }
  if (kind != StandIns::kFullZeros) {
    for (int64_t& size : layout.sizes) {
      size = std::min<int64_t>(size, 1);
    }
    layout.strides.assign(layout.sizes.size(), 1);
    layout.span = std::min<size_t>(layout.span, real.itemsize());
  }
  const c10::Storage storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(layout.span), c10::GetCPUAllocator(),
                             /*resizable=*/true);
  std::fill_n(static_cast<std::byte*>(storage.mutable_data()), layout.span, std::byte{0});
  const at::Tensor tensor = layout.cpu_view(storage, 0);
  return kind == StandIns::kSmallOnes && c10::isIntegralType(layout.dtype, /*includeBool=*/false) ? tensor.fill_(1)
                                                                                                  : tensor;
}

torch::jit::Stack run_on(StandIns kind, const Call& call) {
  const KernelScope scope;
  size_t next = 0;
  auto stack =
      map_all_tensors(call.arguments(), [&](const at::Tensor&) { return stand_in(call.operands()[next++], kind); });
  replace_devices_with_cpu(stack);
  if (call.op().generator >= 0) {
    stack[call.op().generator] = at::detail::createCPUGenerator();
  }
  call.op().handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack;
}

std::optional<torch::jit::Stack> try_on(StandIns kind, const Call& call) {
  try {
    return run_on(kind, call);
  } catch (const std::exception&) {
    return std::nullopt;
  }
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
    const uint64_t word = (static_cast<uint64_t>(operand.tensor->scalar_type()) << 16) |
                          (uint64_t{operand.parameter} << 3) | (operand.tensor->is_neg() ? 4U : 0U) |
                          (operand.tensor->dim() == 0 ? 2U : 0U) | (operand.tensor->numel() == 0 ? 1U : 0U);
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

std::optional<torch::jit::Stack> rehearse(const Call& call) { return try_on(StandIns::kSmallOnes, call); }

std::optional<torch::jit::Stack> rehearse_on_zeros(const Call& call) { return try_on(StandIns::kFullZeros, call); }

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
    run_on(StandIns::kSmallZeros, call);
  } catch (const c10::Error& error) {
    accepted = !is_about_types(error);  // Most other errors come from the stand-ins' sizes.
  }
  const std::scoped_lock lock(answers->mutex);
  answers->by_signature.emplace(std::move(key), accepted);
  return accepted;
}

}  // namespace keel::ops
