#pragma once

#include "plan/layout.h"
#include "sanitizer/unwritten.h"

namespace keel::ops {

// Some elements of a tensor in the device's memory. Their *shadow* is a float tensor of their shape, with NaN for an
// unwritten element and zero for any other. Reading or writing one costs as much as it has elements.
class ShadowedElements {
 public:
  // This is thrown where there are too many elements, or they overlap.
  struct TooCostly : std::exception {};

  // With `offsets`, they are the elements at those distances from the first. Otherwise they are all of them.
  ShadowedElements(const Layout& layout, const Footprint& bytes, size_t most_elements, const at::Tensor& offsets = {});

  const c10::DimVector& sizes() const { return sizes_; }

  at::Tensor read(const sanitizer::Unwritten& state) const;

  // The shadow is broadcast.
  void write(sanitizer::Unwritten& state, const at::Tensor& shadow, const sanitizer::Allocation& origin) const;

 private:
  // The visitor gets the index of a run's first element in the flat shadow, and the run's bytes.
  void for_each_run(c10::function_ref<void(size_t index, uintptr_t begin, size_t size)> visit) const;

  const Footprint& bytes_;
  const size_t item_size_;
  const at::Tensor offsets_;
  const c10::DimVector sizes_;

  // A flat shadow is in the order of the runs, and these give it its shape. An expanded dimension has size one.
  c10::DimVector stored_sizes_;
  std::vector<int64_t> stored_strides_;
};

}  // namespace keel::ops
