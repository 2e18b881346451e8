#pragma once

#include <span>

#include "sanitizer/unwritten.h"

// Nobody can see all writes to the CPU's memory. So a new CPU tensor gets a pattern that names the line which made it,
// and whatever still has that pattern when it is uploaded has not been written. Only the first and the last 4 KiB get
// it, so a tensor's size costs nothing. Any thread may call these.
namespace keel::sanitizer {

void poison(std::span<std::byte> memory, const SourceLocation* place);

// This looks at the first and the last 4 KiB.
std::vector<Unwritten::Run> find_poison(std::span<const std::byte> memory);

}  // namespace keel::sanitizer
