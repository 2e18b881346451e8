#include "memory/config_value.h"

#include <algorithm>
#include <bit>

#include "runtime/bytes.h"
#include "runtime/error.h"
#include "runtime/text.h"

namespace keel::memory {

std::vector<ConfigValue> ConfigValue::split(std::string_view text) {
  std::vector<ConfigValue> values;
  while (!text.empty()) {
    size_t end = text.find(',');
    if (text.find('[') < end) {
      end = text.find(',', text.find(']'));
    }
    const std::string_view item = trim(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
    if (item.empty()) {
      continue;
    }
    const size_t colon = item.find(':');
    if (colon == std::string_view::npos) {
      throw BadSetting("'", item, "' is not valid: expected key:value");
    }
    values.push_back({.key = trim(item.substr(0, colon)), .text = trim(item.substr(colon + 1))});
  }
  return values;
}

bool ConfigValue::flag() const {
  const auto value = parse_bool(text);
  if (!value) {
    refuse("True or False");
  }
  return *value;
}

size_t ConfigValue::number(size_t least, size_t most) const {
  const auto value = parse_number<size_t>(text);
  if (!value || *value < least || *value > most) {
    refuse(most >= size_t{1} << 40 ? concat("a whole number of at least ", least)
                                   : concat("a whole number from ", least, " to ", most));
  }
  return *value;
}

size_t ConfigValue::mebibytes(size_t least, size_t most) const { return number(least, most) * kMiB; }

double ConfigValue::fraction(bool with_ends) const {
  const double value = parse_number<double>(text).value_or(-1);
  if (const bool inside = with_ends ? value >= 0 && value <= 1 : value > 0 && value < 1; !inside) {
    refuse(with_ends ? "a number from 0 to 1" : "a number above 0 and below 1");
  }
  return value;
}

size_t ConfigValue::choice(std::initializer_list<std::string_view> words) const {
  std::string accepted;
  for (const auto* word = words.begin(); word != words.end(); ++word) {
    if (lowercase(*word) == lowercase(text)) {
      return word - words.begin();
    }
    accepted += concat(accepted.empty() ? "" : " or ", *word);
  }
  refuse(accepted);
}

std::array<size_t, 16> ConfigValue::divisions() const {
  const auto power_of_two = [this](std::string_view digits, bool or_zero) {
    const auto value = parse_number<uint32_t>(digits);
    if (!value || (*value == 0 ? !or_zero : !std::has_single_bit(*value))) {
      refuse("a power of two, or a list of them such as [256:1,512:2,>:8]");
    }
    return size_t{*value};
  };
  std::array<size_t, 16> divisions{};
  if (!text.starts_with('[') || !text.ends_with(']')) {
    divisions.fill(power_of_two(text, /*or_zero=*/true));
    return divisions;
  }
  size_t next = 0;  // This range follows the last one named.
  for (const ConfigValue& entry : split(text.substr(1, text.size() - 2))) {
    const size_t count = power_of_two(entry.text, /*or_zero=*/true);
    const size_t range = entry.key == ">"
                             ? divisions.size() - 1
                             : std::min<size_t>(std::countr_zero(power_of_two(entry.key, false)), divisions.size() - 1);
    for (size_t index = entry.key == ">" || next == 0 ? next : range; index <= range; ++index) {
      divisions.at(index) = count;
    }
    next = range + 1;
  }
  return divisions;
}

void ConfigValue::refuse(std::string_view accepted) const {
  throw BadSetting(key, ":", text, " is not valid: expected ", accepted);
}

}  // namespace keel::memory
