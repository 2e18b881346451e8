#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sanitizer/report.h"

namespace keel::sanitizer {

// Reports that the user knows of. A rule is "type:pattern", as in ThreadSanitizer.
class Suppressions {
 public:
  // Each line is a rule. keel/_suppressions.py has read the user's files and checked them.
  explicit Suppressions(std::string_view rules = "");

  // Returns the first rule that silences the report, or null.
  const std::string* find(const Report& report) const;

  // Returns a rule that would silence the report, and little else.
  static std::string rule_for(const Report& report);

  // The pattern may be found anywhere in the text. '*' stands for anything, '^' for its start and '$' for its end.
  static bool matches(std::string_view pattern, std::string_view text);

 private:
  std::vector<std::string> rules_;
};

}  // namespace keel::sanitizer
