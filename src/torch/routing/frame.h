#pragma once

#include "diopi/handles.h"
#include "plan/record.h"

namespace keel::routing {

class Frame;

// Where one argument of a DIOPI function comes from. A plain number is the position of an ATen parameter.
struct From {
  enum Kind : uint8_t { kParameter, kResult, kLength, kConstant, kText, kComputed };

  constexpr From(int parameter) : kind(kParameter), index(parameter) {}
  constexpr From(Kind kind, int index) : kind(kind), index(index) {}

  constexpr From(const char* text) : kind(kText), text(text) {}
  constexpr From(c10::IValue (*compute)(const Frame&)) : kind(kComputed), compute(compute) {}

  Kind kind;
  int index = 0;
  bool swaps_heads = false;  // The tensor's dimensions 1 and 2 change places.
  const char* text = nullptr;
  c10::IValue (*compute)(const Frame&) = nullptr;
};

// A result is a new tensor, an `out` argument or an in-place operator's own.
constexpr From result(int index = 0) { return {From::kResult, index}; }
constexpr From length_of(int list) { return {From::kLength, list}; }
constexpr From constant(int value) { return {From::kConstant, value}; }
constexpr From heads_second(From tensor) { return tensor.swaps_heads = true, tensor; }

// Returns null for an absent tensor, or what is not one.
const ops::Layout* layout_of(const ops::Plan& plan, From from);

// Returns whether DIOPI can express a plan's tensors, and an argument as a tensor or as a number.
bool has_plain_tensors(const ops::Plan& plan);
bool is_tensor(const ops::Plan& plan, From from);
bool is_number(const ops::Plan& plan, From from);

// One launch record, read as DIOPI's arguments. They are valid while it exists.
class Frame {
 public:
  Frame(const ops::Plan& plan, ops::Record::Reader record, diopiDeviceIndex_t device);

  const ops::Plan& plan() const { return plan_; }
  c10::IValue value(From from) const;

  // Puts tensors with an element for each channel in the place of batch norm's two statistics, and discards them.
  void give_room_for_statistics(diopiContext& context);

  template <class Type>
  Type get(From from) {
    if constexpr (std::is_convertible_v<diopiTensor*, Type> && std::is_pointer_v<Type>) {
      return tensor(from);
    } else if constexpr (std::is_convertible_v<Type, const diopiConstTensorHandle_t*>) {
      return const_cast<Type>(list(from));
    } else if constexpr (std::is_convertible_v<Type, const diopiScalar_t*>) {
      return number(from);
    } else if constexpr (std::is_same_v<Type, diopiSize_t>) {
      return *sizes(from);
    } else if constexpr (std::is_same_v<Type, diopiSize_t*>) {
      return value(from).isNone() ? nullptr : sizes(from);
    } else if constexpr (std::is_same_v<Type, const int64_t*>) {
      return value(from).isNone() ? nullptr : &number(from)->ival;
    } else if constexpr (std::is_same_v<Type, const double*>) {
      return value(from).isNone() ? nullptr : &number(from)->fval;
    } else if constexpr (std::is_same_v<Type, const bool*>) {
      return value(from).isNone() ? nullptr : &(flag_ = value(from).toBool());
    } else if constexpr (std::is_same_v<Type, const char*>) {
      return from.kind == From::kText ? from.text : value(from).toStringRef().c_str();
    } else if constexpr (std::is_same_v<Type, diopiGeneratorHandle_t>) {
      return &generator_;
    } else if constexpr (std::is_same_v<Type, diopiRoundMode_t>) {
      return rounding(from);
    } else if constexpr (std::is_enum_v<Type>) {
      return static_cast<Type>(value(from).toInt());
    } else {
      return value(from).toScalar().template to<Type>();
    }
  }

 private:
  struct Sizes {
    c10::DimVector values;
    diopiSize_t view;
  };

  struct Swapped {
    std::array<int64_t, 4> shape;
    std::array<int64_t, 4> stride;
    diopiTensor tensor;
  };

  diopiTensor* tensor(From from);
  diopiTensorHandle_t* list(From from);
  diopiScalar_t* number(From from);
  diopiSize_t* sizes(From from);
  diopiRoundMode_t rounding(From from) const;

  const ops::Plan& plan_;
  c10::SmallVector<diopiTensor, 12> tensors_;  // The operands come first, and then the outputs.
  c10::SmallVector<c10::IValue, 4> free_scalars_;
  diopiGenerator generator_{};
  bool flag_ = false;

  // No function has more of these, so they never move.
  c10::SmallVector<diopiScalar_t, 4> numbers_;
  c10::SmallVector<Sizes, 5> sizes_;
  c10::SmallVector<Swapped, 8> swapped_;
  c10::SmallVector<c10::SmallVector<diopiTensorHandle_t, 8>, 6> lists_;
};

}  // namespace keel::routing
