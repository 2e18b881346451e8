#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/source_location.h"

namespace keel {

// A tree of texts. A key's dots give its path, as in "first.at.line".
using Fields = std::map<std::string, std::string>;

// Adds nothing for an unknown location.
void add_place(Fields& fields, const std::string& key, const SourceLocation* place);

// Tells `keel run`, if this process is part of one, what it has done. keel/_run/notes.py reads it. A note is written
// at once, so it outlasts a process that is killed.
void leave_note(std::string_view note, const Fields& fields = {}) noexcept;

// Leaves the note of a report that has one location.
void leave_note(std::string_view note, const std::string& text, const SourceLocation* place);

}  // namespace keel
