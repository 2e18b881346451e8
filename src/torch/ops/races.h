#pragma once

#include "device/capture.h"
#include "device/sanitizing.h"
#include "ops/call.h"

// Tells the sanitizer what operators read and write.
namespace keel::ops {

// `announce` gets each report once. Both functions are as in Sanitizer::Hooks.
void start_sanitizer(const sanitizer::Place* (*locate)(), void (*announce)(const sanitizer::Report&));

// The rest is only for when it is on.

sanitizer::Operand operand_of(const at::Tensor& tensor, bool written);

// `results` are as launch() returns them.
void note_launch(const Call& call, Values results);

}  // namespace keel::ops
