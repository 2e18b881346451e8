#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keel {

// A line of the program. Each is made once and kept for ever, so pointers identify them. Null stands for an unknown
// one.
struct SourceLocation {
  static const SourceLocation* of(SourceLocation place);

  // Returns the calling thread's line. No lock may be held, since the locator may need the GIL.
  static const SourceLocation* here();
  static void set_locator(const SourceLocation* (*locator)());

  // While one exists, here() asks the locator once at most on this thread.
  class Cached {
   public:
    Cached();
    Cached(const Cached&) = delete;
    Cached& operator=(const Cached&) = delete;
    ~Cached();

   private:
    friend SourceLocation;

    Cached* outer_;
    std::optional<const SourceLocation*> place_;
  };

  // Registers code that is in no file, such as a notebook's cell. `label` is what its user knows it by.
  static void name_source(const std::string& file, std::string label, std::vector<std::string> lines);

  // Formats the file, the line and its source for a log, and the caller's on a row that starts with `indent`.
  static std::string describe(const SourceLocation* place, std::string_view indent = "          ");

  // Returns where a path goes on after a folder of installed packages, or zero if it has none.
  static size_t start_in_packages(std::string_view file);

  // Returns the path without the packages' folder or the current one.
  std::string short_file() const;

  // Returns the line's text, which is empty if it cannot be read.
  std::string source() const;

  auto operator<=>(const SourceLocation&) const = default;

  std::string file;
  int line = 0;
  std::string function;
  std::string node;                        // In backward, this names the autograd node.
  const SourceLocation* caller = nullptr;  // An installed package's line has the user's nearest one here.
};

}  // namespace keel
