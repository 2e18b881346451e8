#include "plan/call.h"

#include <cfloat>

#include "core/backend.h"
#include "plan/definition.h"
#include "plan/layout.h"

namespace keel::ops {
namespace {

// The first word of each argument's part of a key.
enum Kind : uint8_t { kNone, kTensor, kList, kInt, kFreeInt, kDouble, kFreeDouble, kBool, kComplex, kString };

constexpr size_t kFewOperands = 32;
constexpr c10::DispatchKeySet kLazyKeys({c10::DispatchKey::Conjugate, c10::DispatchKey::Negative});

uint64_t header(Kind kind, uint64_t detail = 0) { return kind | (detail << 8); }

// A free number's value still decides whether a kernel refuses it: for its sign, or as too large for the tensor's
// type. Numbers on one side of all those limits fail or pass together.
uint64_t magnitude_class(double value) {
  static constexpr std::array kLimits{127.0,      128.0,   240.0,      255.0,           448.0,      32767.0,
                                      32768.0,    57344.0, 65504.0,    65535.0,         0x1p31 - 1, 0x1p31,
                                      0x1p32 - 1, 0x1p63,  3.38953e38, double{FLT_MAX}, DBL_MAX};
  const double size = std::abs(value);
  uint64_t exceeded = 0;
  while (exceeded < kLimits.size() && size > kLimits[exceeded]) {
    ++exceeded;
  }
  return (exceeded << 3) | (std::isnan(value) ? 4U : 0U) | (value > 0 ? 2U : 0U) | (value < 0 ? 1U : 0U);
}

int64_t byte_offset(const at::Tensor& tensor) { return tensor.storage_offset() * tensor.element_size(); }

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
}

// An `out` tensor may yet be resized into anything that shares its storage.
bool may_overlap(const at::Tensor& a, const at::Tensor& b, bool is_out) {
  if (storage_of(a) != storage_of(b)) [[likely]] {
    return false;
  }
  const int64_t distance = byte_offset(b) - byte_offset(a);
  return is_out || a.is_same(b) || std::cmp_less(std::abs(distance), span_of(distance >= 0 ? a : b));
}

}  // namespace

const at::Tensor* Call::find_host_operand() const {
  const auto* const found = std::ranges::find_if(operands_, &Operand::on_host);
  return found != operands_.end() ? found->tensor : nullptr;
}

Accesses Call::reads() const {
  Accesses accesses;
  for (const Operand& operand : operands_) {
    if (!operand.by_value) {
      accesses.push_back(access_of(*operand.tensor, Access::kRead));
    }
  }
  return accesses;
}

[[gnu::always_inline]] inline void Call::add_tensor(const at::Tensor& tensor, size_t parameter) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const c10::IntArrayRef sizes = impl.sizes();
  const c10::Device device = impl.device();
  const bool written = op_.parameters[parameter].written;
  const bool by_value = device.is_cpu() && sizes.empty() && !written && !has_host_memory_;
  const bool on_host = device.is_cpu() && !by_value;
  has_written_ |= written;
  if (operands_.empty()) {
    common_device_ = device;
  } else if (device != common_device_ && !by_value) [[unlikely]] {
    common_device_ = c10::kMeta;
  }
  operands_.emplace_back(Operand{.tensor = &tensor,
                                 .parameter = static_cast<uint16_t>(parameter),
                                 .written = written,
                                 .by_value = by_value,
                                 .on_host = on_host});
  uint64_t flags = 0;
  if (device.is_cpu() || impl.key_set().has_any(kLazyKeys)) [[unlikely]] {
    flags = (impl.is_conj() ? 1U : 0U) | (impl.is_neg() ? 2U : 0U) | (by_value ? 8U : 0U) | (on_host ? 16U : 0U);
  }
  flags |= impl.is_wrapped_number() ? 4U : 0U;
  key_.add(header(kTensor, flags | (static_cast<uint64_t>(tensor.scalar_type()) << 5) | (sizes.size() << 16)), sizes,
           impl.strides().data());
}

[[gnu::always_inline]] inline void Call::scan() {
  key_.add(reinterpret_cast<uintptr_t>(&op_));
  key_.add(state_.word());
  for (size_t parameter = 0; parameter < arguments_.size(); ++parameter) {
    const c10::IValue& value = arguments_[parameter];
    if (is_defined_tensor(value)) {
      add_tensor(value.toTensor(), parameter);
    } else if (!is_free(parameter)) {
      add(value, parameter);
    } else {
      const double number = value.isInt() ? static_cast<double>(value.toInt()) : value.toDouble();
      // On CUDA a product with a `beta` of 1 goes to another library.
      const bool is_plain_product = number == 1 && op_.definition.has(Traits::kMultiplies);
      key_.add(header(value.isInt() ? kFreeInt : kFreeDouble,
                      (magnitude_class(number) << 1) | (is_plain_product ? 1U : 0U)));
    }
  }
  if (has_written_) {
    add_overlaps();
  }
}

Call::Call(const Operator& op, std::span<c10::IValue> arguments) : op_(op), arguments_(arguments) {
  scan();
  stream_ = &backend::current_stream(target().owns(common_device_) ? common_device_.index() : choose_device());
}

Call::Call(const Operator& op, std::span<c10::IValue> arguments, Stream& stream)
    : op_(op), arguments_(arguments), stream_(&stream), has_host_memory_(true) {
  scan();
}

void Call::add(const c10::IValue& value, size_t parameter) {
  if (is_defined_tensor(value)) {
    add_tensor(value.toTensor(), parameter);
  } else if (value.isNone() || value.isTensor() || value.isGenerator()) {
    key_.add(header(kNone));
  } else if (value.isInt()) {
    key_.add(header(kInt));
    key_.add(value.toInt());
  } else if (value.isBool()) {
    key_.add(header(kBool, value.toBool() ? 1U : 0U));
  } else if (value.isList()) {
    key_.add(header(kList, value.toListRef().size()));
    for (const c10::IValue& element : value.toListRef()) {
      add(element, parameter);
    }
  } else if (value.isDouble()) {
    key_.add(header(kDouble));
    key_.add(std::bit_cast<uint64_t>(value.toDouble()));
  } else if (value.isComplexDouble()) {
    key_.add(header(kComplex));
    key_.add(std::bit_cast<uint64_t>(value.toComplexDouble().real()));
    key_.add(std::bit_cast<uint64_t>(value.toComplexDouble().imag()));
  } else if (value.isString()) {
    key_.add(header(kString, value.toStringView().size()));
    for (const char letter : value.toStringView()) {
      key_.add(letter);
    }
  } else if (value.isDevice() && target().owns(value.toDevice())) {
    key_.add(header(kNone, 1));
    device_ = value.toDevice();
  } else {
    has_key_ = false;
  }
}

// Kernels refuse some overlaps and rely on others, so a plan's shells must overlap as the operands do. Overlaps of
// operands that are only read change nothing, and are left out so that slices of one tensor share plans.
void Call::add_overlaps() {
  if (operands_.size() > kFewOperands) [[unlikely]] {
    find_overlaps_of_many();
  } else {
    find_overlaps_of_few();
  }
  std::ranges::for_each(overlaps_, [this](Overlap each) { add_to_key(each); });
}

void Call::find_overlaps_of_few() {
  for (size_t first = 0; first < operands_.size(); ++first) {
    for (size_t second = 0; operands_[first].written && second < operands_.size(); ++second) {
      note_if_overlapping(first, second);
    }
  }
}

// An optimizer's lists have thousands of tensors, which may all be slices of one. In order of address, each can overlap
// only those that start within it.
void Call::find_overlaps_of_many() {
  struct Start {
    uintptr_t storage;
    int64_t offset;
    size_t operand;

    auto operator<=>(const Start&) const = default;
  };
  std::vector<Start> starts;
  starts.reserve(operands_.size());
  for (const Operand& operand : operands_) {
    starts.push_back({.storage = reinterpret_cast<uintptr_t>(storage_of(*operand.tensor)),
                      .offset = byte_offset(*operand.tensor),
                      .operand = starts.size()});
  }
  std::ranges::sort(starts);
  const auto reaches = [this](const Start& low, const Start& high) {
    return high.storage == low.storage &&
           (op_.has_out || std::cmp_less_equal(high.offset - low.offset, span_of(*operands_[low.operand].tensor)));
  };
  for (auto low = starts.begin(); low != starts.end(); ++low) {
    for (auto high = low + 1; high != starts.end() && reaches(*low, *high); ++high) {
      note_if_overlapping(low->operand, high->operand);
      note_if_overlapping(high->operand, low->operand);
    }
  }
  std::ranges::sort(overlaps_);
}

// An overlap counts only if the first is written. A pair that are both written counts once.
void Call::note_if_overlapping(size_t first, size_t second) {
  const Operand& written = operands_[first];
  if (written.written && (second > first || !operands_[second].written) &&
      may_overlap(*written.tensor, *operands_[second].tensor, op_.parameters[written.parameter].is_out)) {
    overlaps_.push_back({.first = first, .second = second});
  }
}

void Call::add_to_key(Overlap overlap) {
  const at::Tensor& written = *operands_[overlap.first].tensor;
  const at::Tensor& other = *operands_[overlap.second].tensor;
  key_.add((overlap.first << 32) | (overlap.second << 1) | (written.is_same(other) ? 1U : 0U));
  key_.add(byte_offset(other) - byte_offset(written));
}

int Call::choose_device() {
  const auto on_device = [](const Operand& operand) { return target().owns(operand.tensor->device()); };
  const auto* const first = std::ranges::find_if(operands_, on_device);
  if (first == operands_.end() && !device_) {
    // A generator is the only other argument that can lead here.
    TORCH_CHECK(false, "Expected a 'cpu' device type for generator but found '", target().name, "'");
  }
  const c10::Device device =
      first != operands_.end()
          ? first->tensor->device()
          : backend::torch_device(backend::checked_index(device_.value_or(backend::torch_device(-1))));
  bool has_cpu_indices = false;
  for (const Operand& operand : operands_) {
    if (operand.tensor->device() != device && !operand.by_value) [[unlikely]] {
      if (!op_.parameters[operand.parameter].is_index_list || !operand.tensor->is_cpu()) {
        raise_mixed_devices(operand, device);
      }
      has_cpu_indices = true;
    }
  }
  if (has_cpu_indices) [[unlikely]] {
    move_indices(device);
  }
  return device.index();
}

void Call::move_indices(c10::Device device) {
  for (size_t parameter = 0; parameter < arguments_.size(); ++parameter) {
    if (op_.parameters[parameter].is_index_list) {
      arguments_[parameter] =
          map_tensors(arguments_[parameter], [&](const at::Tensor& index) { return index.to(device); });
    }
  }
  operands_.clear();
  overlaps_.clear();
  key_ = Key();
  scan();
}

void Call::raise_mixed_devices(const Operand& operand, c10::Device expected) const {
  if (const CheckResult checked = run_checks(*this); checked.refusal) {
    std::rethrow_exception(checked.refusal);
  }
  const c10::Device found = operand.tensor->device();
  const auto is_index_on_device = [this](const Operand& other) {
    return op_.parameters[other.parameter].is_index_list && !other.tensor->is_cpu();
  };
  TORCH_CHECK(
      operand.parameter == 0 ? std::ranges::none_of(operands_, is_index_on_device) : !is_index_on_device(operand),
      "indices should be either on cpu or on the same device as the indexed tensor (", operands_[0].tensor->device(),
      ")");
  TORCH_CHECK(false, "Expected all tensors to be on the same device, but found at least two devices, ", expected,
              " and ", found, "! (when checking argument for argument ",
              op_.handle.schema().arguments()[operand.parameter].name(), " in method ", op_.name, ")");
}

}  // namespace keel::ops
