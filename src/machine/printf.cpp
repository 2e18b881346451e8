#include "machine/printf.h"

#include <cstdio>

#include "machine/memory_access.h"
#include "machine/runs.h"
#include "runtime/bytes.h"

namespace keel::machine {
namespace {

// CUDA's whole buffer has this size.
constexpr size_t kMostPrinted = kMiB;

// One thread's view of memory.
class Reader {
 public:
  Reader(const Frame& frame, const Instruction& instruction, size_t thread)
      : frame_(frame), site_(frame.site_of(instruction, static_cast<int>(thread))) {}

  // It takes the next value at the value's own alignment.
  template <class Value>
  Value take(uintptr_t& address) const {
    address = round_up(address, sizeof(Value));
    if (!is_readable(frame_, address, sizeof(Value))) {
      throw Fault({.kind = Finding::kUnmapped, .site = site_, .address = address, .bytes = sizeof(Value)});
    }
    return *std::bit_cast<const Value*>(std::exchange(address, address + sizeof(Value)));
  }

  std::string text_at(uintptr_t address) const {
    std::string text = address == 0 ? "(null)" : "";
    for (char letter = 0; address != 0 && text.size() < kMostPrinted && (letter = take<char>(address)) != 0;) {
      text += letter;
    }
    return text;
  }

 private:
  const Frame& frame_;
  const Site site_;
};

template <class Value>
void append_converted(std::string& text, const std::string& conversion, Value value) {
  std::array<char, 4096> buffer{};
  std::snprintf(buffer.data(), buffer.size(), conversion.c_str(), value);
  text += buffer.data();
}

// `conversion` has its flags, width and precision. Returns whether the letter is one that takes an argument.
bool append_argument(std::string& text, std::string conversion, std::string_view length, char letter,
                     const Reader& reader, uintptr_t& arguments) {
  const auto is_among = [letter](std::string_view letters) { return letters.find(letter) != std::string_view::npos; };
  const bool is_long = length.find_first_of("lzjt") != std::string_view::npos;
  if (is_among("diouxX") && is_long) {
    append_converted(text, conversion.append("l") + letter, reader.take<int64_t>(arguments));
  } else if (is_among("diouxXc")) {
    append_converted(text, conversion.append(length == "h" || length == "hh" ? length : "") + letter,
                     reader.take<int32_t>(arguments));
  } else if (is_among("aAeEfFgG")) {
    append_converted(text, conversion + letter, reader.take<double>(arguments));
  } else if (letter == 'p') {
    append_converted(text, conversion + letter, reader.take<const void*>(arguments));
  } else if (letter == 's') {
    append_converted(text, conversion + letter, reader.text_at(reader.take<uintptr_t>(arguments)).c_str());
  } else {
    text += letter;
    return false;
  }
  return true;
}

// Returns the count of arguments, as CUDA's printf does.
int32_t append_formatted(std::string& text, const Reader& reader, std::string_view format, uintptr_t arguments) {
  const auto take_while = [&format](std::string_view letters, size_t most) {
    const std::string_view taken = format.substr(0, std::min(format.find_first_not_of(letters), most));
    format.remove_prefix(taken.size());
    return taken;
  };
  const auto take_number = [&] {
    return take_while("*", 1).empty() ? std::string(take_while("0123456789", 4))
                                      : std::to_string(std::clamp(reader.take<int32_t>(arguments), -4096, 4096));
  };
  int32_t count = 0;
  for (size_t percent = 0; (percent = format.find('%')) != std::string_view::npos && text.size() < kMostPrinted;) {
    text += format.substr(0, percent);
    format.remove_prefix(percent + 1);
    std::string conversion = concat("%", take_while("-+ #0", 5));
    conversion += take_number();
    if (const std::string precision = take_while(".", 1).empty() ? "-" : take_number(); !precision.starts_with('-')) {
      conversion.append(".").append(precision);
    }
    if (const std::string_view length = take_while("hlzjt", 2); !format.empty()) {
      count += append_argument(text, conversion, length, format[0], reader, arguments) ? 1 : 0;
      format.remove_prefix(1);
    }
  }
  text += format;
  return count;
}

}  // namespace

void print_formatted(Frame& frame, const Instruction& instruction) {
  Tile& result = frame[instruction.result];
  std::memset(result.buffer, 0, result.bytes());
  result.set_dense();
  for (size_t thread = 0; thread < result.count(); ++thread) {
    if (frame.operand(instruction, 0).at(thread) != 0) {
      const Reader reader(frame, instruction, thread);
      std::string text;
      reinterpret_cast<int32_t*>(result.buffer)[thread] =
          append_formatted(text, reader, reader.text_at(frame.operand(instruction, 1).at(thread)),
                           frame.operand(instruction, 2).at(thread));
      frame.execution.environment.print(text);
    }
  }
}

void fail(Frame& frame, const Instruction& instruction) {
  const size_t thread = first_unmasked(frame.operand(instruction, 0));
  if (thread == SIZE_MAX) {
    return;
  }
  const Site site = frame.site_of(instruction, static_cast<int>(thread));
  if (instruction.operands[1] == kTrue) {
    throw Fault(
        {.kind = Finding::kTrap, .site = site, .message = frame.execution.kernel.messages[instruction.numbers[0]]});
  }
  const Reader reader(frame, instruction, thread);
  const auto operand = [&](size_t index) { return frame.operand(instruction, index).at(thread); };
  Finding finding{.kind = Finding::kAssertion, .site = site, .message = reader.text_at(operand(1))};
  if (site.line == nullptr) {
    finding.site.line = SourceLocation::of(
        {.file = reader.text_at(operand(2)), .line = static_cast<int>(operand(3)), .function = {}, .node = {}});
  }
  throw Fault(finding);
}

}  // namespace keel::machine
