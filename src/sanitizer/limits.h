#pragma once

#include <string>
#include <vector>

// A checker that meets one of its limits can miss a fault, and never invents one. The run then has to say so.
namespace keel::sanitizer {

// `what` is a literal that completes "the sanitizer may miss". Each is kept once. Any thread may call this.
void note_limit(const char* what);

// Returns the limits that it has not returned before.
std::vector<std::string> take_limits();

}  // namespace keel::sanitizer
