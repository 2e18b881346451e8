// The operations that have a region for scalars.

#include <algorithm>

#include "ttir/lowering.h"

namespace keel::machine::ttir {
namespace {

const Region& combiner_of(const Operation& operation) {
  require(operation.regions.size() == 1 && !operation.operands.empty(), "its region or its operand is missing");
  return operation.regions[0];
}

Tensor flat(Value value, const Tensor& like) { return {value, {value.bits}, like.pointee}; }

// Such a region can be given tiles in place of its scalars.
bool is_elementwise(const Region& region) {
  return region.size() == 1 && std::ranges::all_of(region[0].operations, [](const Operation& each) {
           return each.name.starts_with("arith.") || each.name.starts_with("math.") || each.name.ends_with(".return") ||
                  each.name == "tt.extern_elementwise" || each.name == "tt.bitcast" || each.name == "tt.assert";
         });
}

// Returns the region's operations in a form that does not depend on names. Values are numbered from the arguments on.
std::string outline_of(const Block& block) {
  std::vector<std::string> values;
  std::ranges::transform(block.arguments, std::back_inserter(values), &Block::Argument::name);
  std::string outline;
  for (const Operation& operation : block.operations) {
    const std::string_view name = std::string_view(operation.name).substr(operation.name.rfind('.') + 1);
    outline += name.starts_with("cmp") && !operation.words.empty() ? operation.words[0] : name;
    for (const std::string& operand : operation.operands) {
      outline += keel::concat(" ", std::ranges::find(values, operand) - values.begin());
    }
    outline += ';';
    values.insert(values.end(), operation.results.begin(), operation.results.end());
  }
  return outline;
}

// Returns the name of the one function that the region applies, if it is that simple.
std::string function_of(const Region& region) {
  const std::string outline = region.size() == 1 && region[0].arguments.size() == 2 ? outline_of(region[0]) : "";
  // Inductor spells out a maximum that keeps NaNs.
  if (const std::string_view rest = " 0 1;une 0 0;ori 2 3;select 4 0 1;return 5;";
      outline == keel::concat("ogt", rest) || outline == keel::concat("olt", rest)) {
    return outline.starts_with("ogt") ? "maximumf" : "minimumf";
  }
  const size_t space = std::min(outline.find(' '), outline.size());
  return outline.substr(space) == " 0 1;return 2;" ? outline.substr(0, space) : "";
}

}  // namespace

void Lowering::add_reductions(Handlers& handlers) {
  handlers.insert({{"tt.reduce", &Lowering::lower_reduce},
                   {"tt.scan", &Lowering::lower_scan},
                   {"tt.map_elementwise", &Lowering::lower_map},
                   {"tt.histogram", &Lowering::lower_histogram}});
}

// The results have as many lanes as the arguments. A region with branches runs in a loop over them.
Tensors Lowering::apply_region(const Region& region, const Tensors& arguments) {
  const int bits = arguments.at(0).bits;
  Tensors results;
  if (is_elementwise(region)) {
    for (const Tensor& result : lower_region(region, arguments)) {
      results.push_back(flat(builder_.splat(result, bits), result));
    }
    return results;
  }
  const Value lane = builder_.variable(Type::kI32, 0);
  const Value end = builder_.constant(Type::kI32, two_to<int64_t>(bits));
  builder_.assign({&lane, 1}, {builder_.constant(Type::kI32, 0)});
  for (const Block& block : region) {
    if (results.empty() && !block.operations.empty() && block.operations.back().name.ends_with(".return")) {
      for (const TileType& type : block.operations.back().types) {
        results.emplace_back(builder_.variable(type.element, bits), Shape{bits}, type.pointee);
        assign({results.back()}, {results.back().with(builder_.constant(type.element, 0, bits))});
      }
    }
  }
  repeat(lane, end, builder_.constant(Type::kI32, 1), Sign::kSigned, [&] {
    Tensors scalars;
    for (const Tensor& argument : arguments) {
      scalars.emplace_back(builder_.gather(argument, lane), Shape(), argument.pointee);
    }
    scalars = lower_region(region, scalars);
    require(scalars.size() == results.size(), "its region has a wrong number of results");
    for (size_t index = 0; index < results.size(); ++index) {
      builder_.insert(results[index], scalars[index], lane);
    }
  });
  return results;
}

Tensors Lowering::lower_reduce(const Operation& operation) {
  const Region& region = combiner_of(operation);
  Tensors values = operands(operation);
  const size_t axis = operation.number_after("axis");
  const int lowest = values[0].lowest_bit(axis);
  Shape shape = values[0].shape;
  const int bits = shape[axis];
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  if (const std::optional<Value> folded = builder_.reduce(function_of(region), values[0], lowest, bits)) {
    return {Tensor(*folded, shape)};
  }
  for (int bit = lowest + bits - 1; bit >= lowest; --bit) {
    Tensors halves;
    for (const size_t flipped : {size_t{0}, two_to(bit)}) {
      for (const Tensor& value : values) {
        halves.push_back(flat(half_of(value, bit, flipped), value));
      }
    }
    values = apply_region(region, halves);
    require(!values.empty(), "its region has no results");
  }
  std::ranges::transform(values, values.begin(), [&](const Tensor& each) { return Tensor(each, shape, each.pointee); });
  return values;
}

// This is Sklansky's scan: at each bit, the upper half of every group takes in the last lane of the lower half.
Tensors Lowering::lower_scan(const Operation& operation) {
  const Region& region = combiner_of(operation);
  Tensors values = operands(operation);
  const size_t axis = operation.number_after("axis");
  const int lowest = values[0].lowest_bit(axis);
  const bool is_reversed = operation.word_after("reverse") == "true";
  for (int bit = lowest; bit < lowest + values[0].shape[axis]; ++bit) {
    const size_t later = is_reversed ? 0 : two_to(bit);
    const size_t earlier = later ^ two_to(bit);
    const size_t last = is_reversed ? 0 : two_to(bit) - two_to(lowest);
    std::vector<int> sources;
    for (int source = 0; source < values[0].bits; ++source) {
      if (source != bit) {
        sources.push_back(source >= lowest && source < bit ? -1 : source);
      }
    }
    Tensors arguments;
    for (const Tensor& value : values) {
      arguments.push_back(flat(builder_.permute(value, sources, earlier | last), value));
    }
    for (const Tensor& value : values) {
      arguments.push_back(flat(half_of(value, bit, later), value));
    }
    const Tensors combined = apply_region(region, arguments);
    require(combined.size() == values.size(), "its region has a wrong number of results");
    for (size_t index = 0; index < values.size(); ++index) {
      const Value kept = half_of(values[index], bit, earlier);
      values[index] = values[index].with(is_reversed ? interleave(combined[index], kept, bit)
                                                     : interleave(kept, combined[index], bit));
    }
  }
  return values;
}

// The region takes `pack` neighbouring lanes of each operand at once.
Tensors Lowering::lower_map(const Operation& operation) {
  const Region& region = combiner_of(operation);
  Tensors values = operands(operation);
  const Shape shape = values[0].shape;
  const int pack_bits = std::countr_zero(static_cast<unsigned>(operation.number_after("pack")));
  require(pack_bits <= std::min(values[0].bits, 8), "its pack is too large");
  for (int bit = pack_bits - 1; bit >= 0; --bit) {
    for (const Tensor& value : std::exchange(values, {})) {
      values.insert(values.end(), {flat(half_of(value, bit, 0), value), flat(half_of(value, bit, two_to(bit)), value)});
    }
  }
  values = apply_region(region, values);
  for (int bit = 0; bit < pack_bits; ++bit) {
    const Tensors parts = std::exchange(values, {});
    for (size_t index = 0; index + 1 < parts.size(); index += 2) {
      values.push_back(flat(interleave(parts[index], parts[index + 1], bit), parts[index]));
    }
  }
  std::ranges::transform(values, values.begin(), [&](const Tensor& each) { return Tensor(each, shape, each.pointee); });
  return values;
}

Tensors Lowering::lower_histogram(const Operation& operation) {
  const Shape& shape = result_type(operation).shape;
  return {Tensor(builder_.histogram(operand(operation, 0), mask_of(operation, 1), bits_of(shape)), shape)};
}

}  // namespace keel::machine::ttir
