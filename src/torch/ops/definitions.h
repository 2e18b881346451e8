#pragma once

// The operators' definitions, one file for each family. plan/definition.h says what a definition holds, and its rules
// of ordering, lifetime and failure.
namespace keel::ops {

void define_operators();

}  // namespace keel::ops
