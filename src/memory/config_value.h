#pragma once

#include <array>
#include <string_view>
#include <vector>

namespace keel::memory {

// One `key:value` of a settings string. Each reader throws BadSetting, naming both and what is accepted.
struct ConfigValue {
  static std::vector<ConfigValue> split(std::string_view text);

  bool flag() const;
  size_t number(size_t least, size_t most) const;
  size_t mebibytes(size_t least, size_t most = size_t{1} << 40) const;
  double fraction(bool with_ends) const;
  size_t choice(std::initializer_list<std::string_view> words) const;

  // Reads a power of two, or a list such as [256:1,512:2,>:8].
  std::array<size_t, 16> divisions() const;

  std::string_view key;
  std::string_view text;

 private:
  [[noreturn]] void refuse(std::string_view accepted) const;
};

}  // namespace keel::memory
