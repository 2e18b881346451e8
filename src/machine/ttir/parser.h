#pragma once

#include <optional>
#include <string>
#include <vector>

#include "machine/types.h"
#include "runtime/source_location.h"

// Reads the text that Triton prints for its IR.
//
// Each operation has a syntax of its own, and releases change them. But MLIR prints one on each line, and the order of
// its parts says all that is needed. So the parser sorts a line's tokens by kind, and ignores the punctuation.
namespace keel::machine::ttir {

// The size of each axis is a power of two. These are the exponents, and the last axis has a lane's lowest bits.
using Shape = std::vector<int>;

struct TileType {
  Shape shape;
  Type element = Type::kI1;
  std::optional<Type> pointee;
};

struct Operation;

struct Block {
  struct Argument {
    std::string name;
    TileType type;
  };

  std::string label;
  std::vector<Argument> arguments;
  std::vector<Operation> operations;
};

using Region = std::vector<Block>;

struct Operation {
  struct Successor {
    std::string label;
    size_t first_operand;
  };

  bool has_word(std::string_view word) const;

  // These return what follows a word, such as an attribute's name. They throw if there is none.
  const std::string& word_after(std::string_view word, size_t distance = 1) const;
  int number_after(std::string_view word, size_t distance = 1) const;

  std::string name;
  std::vector<std::string> results;
  std::vector<std::string> operands;
  std::vector<Block::Argument> typed_operands;  // A function's parameters are among these.
  std::vector<std::string> words;               // These are the keywords, symbols, numbers and strings.
  size_t first_word_follows = 0;                // This many operands come before the first word.
  std::vector<TileType> types;
  std::vector<Successor> successors;
  std::vector<Region> regions;
  std::string unknown_type;
  const SourceLocation* line = nullptr;
};

// Returns the module's functions. Their lines are given `function` as their function's name.
std::vector<Operation> parse(std::string_view text, const std::string& function);

}  // namespace keel::machine::ttir
