// The operations that move lanes. Since every size is a power of two, each is a rearrangement of the bits of a lane's
// number, and one that only changes the shape is no instruction at all.

#include "ttir/lowering.h"

namespace keel::machine::ttir {
namespace {

void append_bits(std::vector<int>& sources, int first, int count) {
  for (int bit = first; bit < first + count; ++bit) {
    sources.push_back(bit);
  }
}

}  // namespace

void Lowering::add_shapes(Handlers& handlers) {
  handlers.insert({{"tt.splat", &Lowering::lower_reshape},
                   {"tt.unsplat", &Lowering::lower_reshape},
                   {"tt.expand_dims", &Lowering::lower_reshape},
                   {"tt.reshape", &Lowering::lower_reshape},
                   {"tt.broadcast", &Lowering::lower_broadcast},
                   {"tt.trans", &Lowering::lower_transpose},
                   {"tt.join", &Lowering::lower_join},
                   {"tt.cat", &Lowering::lower_join},
                   {"tt.split", &Lowering::lower_split},
                   {"tt.gather", &Lowering::lower_gather}});
}

Tensors Lowering::lower_reshape(const Operation& operation) {
  const Shape shape = operation.name == "tt.unsplat" ? Shape() : result_type(operation).shape;
  const Tensor& value = operand(operation, 0);
  return {Tensor(builder_.splat(value, bits_of(shape)), shape, value.pointee)};
}

Tensor Lowering::broadcast(const Tensor& value, const Shape& shape) {
  require(shape.size() == value.shape.size(), "the ranks differ");
  std::vector<int> sources;
  for (size_t axis = shape.size(); axis-- > 0;) {
    append_bits(sources, value.shape[axis] == shape[axis] ? value.lowest_bit(axis) : -kMostBits, shape[axis]);
  }
  return {builder_.permute(value, sources), shape, value.pointee};
}

Tensors Lowering::lower_broadcast(const Operation& operation) {
  return {broadcast(operand(operation, 0), result_type(operation).shape)};
}

Tensor Lowering::transpose(const Tensor& value, std::span<const int> order) {
  std::vector<int> sources;
  Shape shape(order.size());
  for (size_t axis = order.size(); axis-- > 0;) {
    const int lowest = value.lowest_bit(order[axis]);
    shape[axis] = value.shape[order[axis]];
    append_bits(sources, lowest, shape[axis]);
  }
  return {builder_.permute(value, sources), shape, value.pointee};
}

// The order is written as `array<i32: 1, 0>`.
Tensors Lowering::lower_transpose(const Operation& operation) {
  std::vector<int> order;
  while (order.size() < operand(operation, 0).shape.size()) {
    order.push_back(operation.number_after("order", 3 + order.size()));
  }
  return {transpose(operand(operation, 0), order)};
}

// Returns the lanes in which one bit is clear, once the bits of `flipped` have been inverted.
Value Lowering::half_of(Value value, int bit, size_t flipped) {
  require(bit < value.bits, "an axis does not exist");
  std::vector<int> sources;
  append_bits(sources, 0, bit);
  append_bits(sources, bit + 1, value.bits - bit - 1);
  return builder_.permute(value, sources, flipped);
}

// This undoes half_of().
Value Lowering::interleave(Value low, Value high, int bit) {
  std::vector<int> sources;
  append_bits(sources, 0, bit);
  sources.push_back(low.bits);
  append_bits(sources, bit, low.bits - bit);
  return builder_.permute(builder_.concat(low, high), sources);
}

Tensors Lowering::lower_join(const Operation& operation) {
  const Tensor& low = operand(operation, 0);
  return {Tensor(interleave(low, operand(operation, 1), operation.name == "tt.join" ? 0 : low.bits),
                 result_type(operation).shape, low.pointee)};
}

Tensors Lowering::lower_split(const Operation& operation) {
  const Tensor& value = operand(operation, 0);
  const Shape& shape = result_type(operation).shape;
  return {Tensor(half_of(value, 0, 0), shape, value.pointee), Tensor(half_of(value, 0, 1), shape, value.pointee)};
}

Tensors Lowering::lower_gather(const Operation& operation) {
  const Tensor& value = operand(operation, 0);
  const Tensor& indices = operand(operation, 1);
  const size_t axis = operation.number_after("axis");
  Linear starts;
  for (size_t other = 0; other < indices.shape.size(); ++other) {
    for (int bit = 0; other != axis && bit < indices.shape[other]; ++bit) {
      starts.steps[indices.lowest_bit(other) + bit] = two_to<int64_t>(value.lowest_bit(other) + bit);
    }
  }
  const Value shift = builder_.constant(Type::kI32, value.lowest_bit(axis));
  const Value offsets = builder_.apply("shli", {builder_.convert(indices, Type::kI32, Sign::kUnsigned), shift});
  const Value lanes = builder_.apply("addi", {builder_.linear_constant(starts, indices.bits), offsets});
  return {Tensor(builder_.gather(value, lanes), indices.shape, value.pointee)};
}

}  // namespace keel::machine::ttir
