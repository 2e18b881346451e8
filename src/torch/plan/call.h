#pragma once

#include <span>

#include "plan/kernel_state.h"
#include "plan/key.h"
#include "plan/operator.h"
#include "plan/values.h"
#include "runtime/stream.h"

namespace keel::ops {

// One call of an operator: its tensors, its stream and its key. It borrows the arguments.
class Call {
 public:
  struct Operand {
    const at::Tensor* tensor;
    uint16_t parameter;
    bool written;
    bool by_value;  // It is a 0-dim CPU tensor, which is copied at the launch.
    bool on_host;   // It is any other CPU tensor, which only a copy has.
  };

  // Two operands that may share bytes, at least one of them written.
  struct Overlap {
    size_t first;
    size_t second;

    auto operator<=>(const Overlap&) const = default;
  };

  // Applies CUDA's rules on mixing devices. CPU index tensors are replaced by copies on the device.
  Call(const Operator& op, std::span<c10::IValue> arguments);

  // A copy uses this, and runs on the given stream wherever its operands are.
  Call(const Operator& op, std::span<c10::IValue> arguments, Stream& stream);

  const Operator& op() const { return op_; }
  Values arguments() const { return Values(arguments_.data(), arguments_.size()); }
  const c10::IValue& operator[](std::string_view parameter) const { return op_.argument(parameter, arguments()); }
  c10::ArrayRef<Operand> operands() const { return operands_; }
  c10::ArrayRef<Overlap> overlaps() const { return overlaps_; }
  Stream& stream() const { return *stream_; }
  const KernelState& state() const { return state_; }
  const Key& key() const { return key_; }

  // Returns a read of each operand that is not by value, whether or not it is written.
  Accesses reads() const;

  // Returns the pinned or pageable side of a copy, or null for any other call.
  const at::Tensor* host_operand() const { return has_host_memory_ ? find_host_operand() : nullptr; }

  // Returns false if an argument is of a kind that a key cannot describe.
  bool has_key() const { return has_key_; }

  // Returns true for a number whose value is left out of the key.
  bool is_free(size_t parameter) const {
    return op_.parameters[parameter].free_scalar && (arguments_[parameter].isDouble() || arguments_[parameter].isInt());
  }

 private:
  const at::Tensor* find_host_operand() const;
  void scan();
  void add(const c10::IValue& value, size_t parameter);
  void add_tensor(const at::Tensor& tensor, size_t parameter);
  void add_overlaps();
  void find_overlaps_of_few();
  void find_overlaps_of_many();
  void note_if_overlapping(size_t first, size_t second);
  void add_to_key(Overlap overlap);
  int choose_device();
  void move_indices(c10::Device device);
  [[noreturn]] void raise_mixed_devices(const Operand& operand, c10::Device expected) const;

  const Operator& op_;
  std::span<c10::IValue> arguments_;
  Stream* stream_ = nullptr;
  KernelState state_ = KernelState::of_caller(op_.reach);
  c10::Device common_device_ = c10::kMeta;  // It stays so unless all operands that are not by value are on one device.
  bool has_written_ = false;
  bool has_key_ = true;
  bool has_host_memory_ = false;
  std::optional<c10::Device> device_;
  c10::SmallVector<Operand, 8> operands_;
  c10::SmallVector<Overlap, 2> overlaps_;
  Key key_;
};

}  // namespace keel::ops
