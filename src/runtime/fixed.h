#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

// Containers that hold no pointers, so that they can lie in memory which processes share. All zeros is an empty one.
namespace keel {

template <class T, size_t kCapacity>
class FixedList {
 public:
  T* begin() { return items_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return begin() + size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == kCapacity; }

  // The list must not be full.
  void push_back(const T& item) { items_[size_++] = item; }
  void clear() { size_ = 0; }
  // The last item takes an erased one's place, since items may be large.
  template <class Predicate>
  void erase_if(Predicate predicate) {
    for (size_t index = size_; index-- > 0;) {
      if (predicate(items_[index])) {
        items_[index] = items_[--size_];
      }
    }
  }

 private:
  size_t size_ = 0;
  std::array<T, kCapacity> items_;
};

// A longer text is cut short.
template <size_t kCapacity>
class FixedText {
 public:
  FixedText() = default;
  explicit FixedText(std::string_view text) : size_(text.copy(letters_.data(), kCapacity)) {}

  std::string_view view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, kCapacity> letters_{};
  size_t size_ = 0;
};

}  // namespace keel
