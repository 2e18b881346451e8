#include "runtime/notes.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "runtime/error.h"
#include "runtime/shared_file.h"

namespace keel {

void add_place(Fields& fields, const std::string& key, const SourceLocation* place) {
  for (std::string path = key; place != nullptr && !place->file.empty(); place = place->caller, path += ".caller") {
    fields[path + ".file"] = place->file;
    fields[path + ".line"] = std::to_string(place->line);
    fields[path + ".function"] = place->function;
    fields[path + ".source"] = place->source();
  }
}

// Each "key=value" ends with a zero byte, which no path can hold, and a note ends with another.
void leave_note(std::string_view note, const Fields& fields) noexcept {
  if (const auto path = file_of_the_run("_KEEL_NOTES")) {
    const char* rank = std::getenv("RANK");  // NOLINT(concurrency-mt-unsafe)
    std::string record =
        concat("note=", note, '\0', "pid=", getpid(), '\0', "rank=", rank != nullptr ? rank : "", '\0');
    for (const auto& [key, value] : fields) {
      record += concat(key, "=", std::string_view(value).substr(0, value.find('\0')), '\0');
    }
    std::ofstream(*path, std::ios::app) << record + '\0';
  }
}

void leave_note(std::string_view note, const std::string& text, const SourceLocation* place) {
  Fields fields{{"text", text}};
  add_place(fields, "at", place);
  leave_note(note, fields);
}

}  // namespace keel
