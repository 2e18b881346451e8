#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <span>

namespace keel::ops {

// Boxes arguments without taking references to their tensors, which must outlive it. Taking or dropping the second
// reference to a tensor that Python holds acquires the GIL, as boxing `x` in `x + y` would.
template <class... Arguments>
class Borrowed {
 public:
  // Boxing a list may throw, so the tensors come last, when the destructor is sure to run.
  explicit Borrowed(const Arguments&... arguments) : values_{box(arguments)...} {
    c10::IValue* value = values_.data();
    (borrow(arguments, *value++), ...);
  }

  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  ~Borrowed() {
    c10::IValue* value = values_.data();
    (forget<Arguments>(*value++), ...);
  }

  std::span<c10::IValue> values() { return values_; }

 private:
  template <class Argument>
  static constexpr bool kIsTensor = std::is_same_v<Argument, at::Tensor>;

  template <class Argument>
  static c10::IValue box(const Argument& argument) {
    if constexpr (kIsTensor<Argument>) {
      return {};
    } else if constexpr (std::is_same_v<Argument, c10::Scalar>) {
      // Most are a default such as alpha=1, and Scalar's own conversions are slow.
      const bool is_integer = argument.type() == c10::kLong && !argument.isSymbolic();
      return is_integer ? c10::IValue(*static_cast<const int64_t*>(argument.data_ptr())) : c10::IValue(argument);
    } else {
      return argument;
    }
  }

  template <class Argument>
  static void borrow(const Argument& argument, c10::IValue& value) noexcept {
    if constexpr (kIsTensor<Argument>) {
      value = c10::MaybeOwnedTraits<at::Tensor>::createBorrow(argument);
    }
  }

  template <class Argument>
  static void forget(c10::IValue& value) noexcept {
    if constexpr (kIsTensor<Argument>) {
      c10::MaybeOwnedTraits<c10::IValue>::destroyBorrow(value);
    }
  }

  std::array<c10::IValue, sizeof...(Arguments)> values_;
};

}  // namespace keel::ops
