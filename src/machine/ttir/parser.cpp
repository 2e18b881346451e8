#include "ttir/parser.h"

#include <map>
#include <numeric>
#include <utility>

#include "machine/builder.h"
#include "runtime/text.h"

namespace keel::machine::ttir {
namespace {

constexpr int kMostNesting = 100;
constexpr int kMostResults = 4096;

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_.$-+#").find(letter) != std::string_view::npos;
}

// The unread part of a line.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : text_(text) {}

  bool is_done() const { return text_.empty() || text_.starts_with("//"); }
  char peek() const { return text_.empty() ? '\0' : text_[0]; }
  void skip() { text_.remove_prefix(text_.empty() ? 0 : 1); }

  bool take(std::string_view prefix) {
    const bool is_there = text_.starts_with(prefix);
    text_.remove_prefix(is_there ? prefix.size() : 0);
    return is_there;
  }

  std::string name() {
    const size_t size = std::ranges::find_if_not(text_, is_in_name) - text_.begin();
    return std::string(std::exchange(text_, text_.substr(size)).substr(0, size));
  }

  // MLIR writes a byte that is not printable as two hexadecimal digits.
  std::string quoted() {
    std::string text;
    for (skip(); !take("\""); skip()) {
      require(!text_.empty(), "a string does not end");
      unsigned byte = static_cast<unsigned char>(peek());
      if (take("\\") && peek() != '\\') {
        require(text_.size() > 2 && std::from_chars(text_.begin(), text_.begin() + 2, byte, 16).ec == std::errc(),
                "a bad escape");
        skip();
      }
      text += static_cast<char>(byte);
    }
    return text;
  }

  // Returns the text up to the bracket that closes one which has been taken, and takes that too.
  std::string_view bracketed(char open, char close) {
    const std::string_view start = text_;
    for (int depth = 1; depth > 0;) {
      require(!text_.empty(), "a bracket does not close");
      depth += (peek() == open ? 1 : 0) - (peek() == close ? 1 : 0);
      peek() == '"' ? void(quoted()) : skip();
    }
    return start.substr(0, start.size() - text_.size() - 1);
  }

 private:
  std::string_view text_;
};

std::optional<Type> scalar_type(std::string_view name) {
  const auto* const found = std::ranges::find(kTypeNames, name);
  return found != kTypeNames.end() ? std::optional(static_cast<Type>(found - kTypeNames.begin())) : std::nullopt;
}

// The text is such as "16x32xf32" or "!tt.ptr<f32>". What follows a comma says nothing about the values.
std::optional<TileType> tile_type(std::string_view text) {
  TileType type;
  for (size_t end = 0;
       (end = text.find('x')) != std::string_view::npos && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
       text.remove_prefix(end + 1)) {
    const uint32_t size = parse_number<uint32_t>(text.substr(0, end)).value_or(0);
    require(std::has_single_bit(size), "an axis's size is not a power of two");
    type.shape.push_back(std::countr_zero(size));
    require(type.shape.size() <= 64 && std::reduce(type.shape.begin(), type.shape.end()) <= kMostBits,
            "a tile is too large");
  }
  Cursor cursor(text);
  const bool is_pointer = cursor.take("!tt.ptr<");
  const std::optional<Type> element = is_pointer && cursor.take("!tt.ptr<") ? Type::kI64 : scalar_type(cursor.name());
  if (!element) {
    return std::nullopt;
  }
  type.element = is_pointer ? Type::kI64 : *element;
  type.pointee = is_pointer ? element : std::nullopt;
  return type;
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& function) : lines_(split(text, '\n')), function_(function) {
    for (const std::string_view line : lines_) {
      if (const size_t equals = line.find(" = loc("); line.starts_with('#') && equals != std::string_view::npos) {
        aliases_[line.substr(0, equals)] = line.substr(equals + 7);
      }
    }
  }

  // This reads up to the line that closes the region, and leaves that.
  Region region(int depth) {
    require(depth < kMostNesting, "regions are nested too deeply");
    Region blocks(1);
    while (next_ < lines_.size() && !trim(lines_[next_]).starts_with('}')) {
      const std::string_view line = trim(lines_[next_++]);
      if (line.starts_with('^')) {
        Operation header;
        read_tokens(Cursor(line), header);
        Block& block = blocks.back().operations.empty() && blocks.size() == 1 ? blocks.back() : blocks.emplace_back();
        block = {.label = header.successors[0].label, .arguments = header.typed_operands, .operations = {}};
      } else if (!Cursor(line).is_done() && !line.starts_with('#')) {
        blocks.back().operations.push_back(operation(line, depth));
      }
    }
    return blocks;
  }

 private:
  Operation operation(std::string_view line, int depth) {
    Operation operation;
    Cursor cursor(line);
    while (cursor.take("%")) {
      read_results(cursor, operation.results);
      require(cursor.take(", ") || cursor.take(" = "), "an operation's results do not end");
    }
    operation.name = cursor.peek() == '"' ? cursor.quoted() : cursor.name();
    while (read_tokens(cursor, operation)) {
      operation.regions.push_back(region(depth + 1));
      require(next_ < lines_.size(), "a region does not end");
      cursor = Cursor(lines_[next_++]);
    }
    return operation;
  }

  static void read_results(Cursor& cursor, std::vector<std::string>& results) {
    const std::string name = cursor.name();
    if (!cursor.take(":")) {
      return results.push_back(name);
    }
    const int count = parse_number<int>(cursor.name()).value_or(0);
    require(count <= kMostResults, "an operation has too many results");
    for (int index = 0; index < count; ++index) {
      results.push_back(keel::concat(name, "#", index));
    }
  }

  // Returns whether the line opens a region.
  bool read_tokens(Cursor cursor, Operation& operation) {
    bool opens = false;
    while (!cursor.is_done()) {
      opens = cursor.peek() == '{' || (opens && cursor.peek() == ' ');
      if (cursor.take("%")) {
        operation.operands.push_back(cursor.name());
        if (cursor.take(": ") && read_type(cursor, operation)) {
          operation.typed_operands.push_back({.name = operation.operands.back(), .type = operation.types.back()});
        }
      } else if (cursor.take("^")) {
        operation.successors.push_back({.label = cursor.name(), .first_operand = operation.operands.size()});
      } else if (cursor.take("loc(")) {
        operation.line = location(cursor.bracketed('(', ')'), 0);
      } else if (cursor.peek() == '"') {
        operation.words.push_back(cursor.quoted());
      } else if (cursor.peek() == '!' || is_in_name(cursor.peek())) {
        read_type(cursor, operation);
      } else {
        cursor.skip();
      }
    }
    return opens;
  }

  // This reads a type or a word, and returns whether it was a type that the machine has.
  static bool read_type(Cursor& cursor, Operation& operation) {
    std::string text = cursor.take("!") ? keel::concat("!", cursor.name()) : cursor.name();
    const bool is_bracketed = (text == "tensor" || text.starts_with('!')) && cursor.take("<");
    if (is_bracketed) {
      const std::string_view inside = cursor.bracketed('<', '>');
      text = text == "tensor" ? std::string(inside) : keel::concat(text, "<", inside, ">");
    } else {
      operation.first_word_follows = operation.words.empty() ? operation.operands.size() : operation.first_word_follows;
      operation.words.push_back(text);
    }
    const std::optional<TileType> type = is_bracketed || scalar_type(text) ? tile_type(text) : std::nullopt;
    if (type) {
      operation.types.push_back(*type);
    } else if (is_bracketed || text.starts_with("f8E")) {
      operation.unknown_type = text;
    }
    return type.has_value();
  }

  // A location lists the calls that were inlined, innermost first. This returns the first outside Triton's own library.
  const SourceLocation* location(std::string_view text, int depth) {
    const SourceLocation* found = nullptr;
    for (Cursor cursor(text);
         !cursor.is_done() && (found == nullptr || found->file.find("/triton/language/") != std::string::npos);) {
      const SourceLocation* next = nullptr;
      if (cursor.peek() == '#') {
        next = alias(cursor.name(), depth);
      } else if (cursor.peek() != '"') {
        cursor.skip();
      } else if (std::string file = cursor.quoted(); cursor.take(":")) {
        const int line = parse_number<int>(cursor.name()).value_or(0);
        next = SourceLocation::of({.file = std::move(file), .line = line, .function = function_, .node = {}});
      }
      found = next != nullptr ? next : found;
    }
    return found;
  }

  const SourceLocation* alias(const std::string& name, int depth) {
    const auto [resolved, is_new] = locations_.try_emplace(name);
    if (const auto found = aliases_.find(name); is_new && found != aliases_.end() && depth < kMostNesting) {
      resolved->second = location(found->second, depth + 1);
    }
    return resolved->second;
  }

  const std::vector<std::string_view> lines_;
  const std::string& function_;
  size_t next_ = 0;
  std::map<std::string_view, std::string_view> aliases_;
  std::map<std::string, const SourceLocation*> locations_;
};

}  // namespace

bool Operation::has_word(std::string_view word) const { return std::ranges::find(words, word) != words.end(); }

const std::string& Operation::word_after(std::string_view word, size_t distance) const {
  const size_t position = std::ranges::find(words, word) - words.begin() + distance;
  require(position < words.size(), "it has no ", word);
  return words[position];
}

int Operation::number_after(std::string_view word, size_t distance) const {
  const std::optional<int> number = parse_number<int>(word_after(word, distance));
  require(number.has_value(), "its ", word, " is not a number");
  return number.value();
}

std::vector<Operation> parse(std::string_view text, const std::string& function) {
  Region top = Parser(text, function).region(0);
  std::vector<Operation>& modules = top[0].operations;
  require(modules.size() == 1 && modules[0].name == "module" && !modules[0].regions.empty(),
          "the text is not a module");
  return std::move(modules[0].regions[0][0].operations);
}

}  // namespace keel::machine::ttir
