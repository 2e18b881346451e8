#pragma once

#include "sanitizer/sanitizer.h"

namespace keel::observers {

// From now on commands are checked for races, within this rank and with others. The sanitizer is never destroyed.
void start_checking_races(sanitizer::Sanitizer& sanitizer);

// Some faults are found with or without the sanitizer. With it they join its reports, and it decides what is a repeat.
// Without it they are printed, unless the caller says that they are one.
void report(const sanitizer::Report& report, std::string_view device_type, bool is_repeat);

}  // namespace keel::observers
