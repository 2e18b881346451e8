#pragma once

#include "machine/frame.h"

// The instructions that touch memory. Each checks all of its addresses before it uses any, and throws a Finding for one
// that is unmapped or misaligned.
namespace keel::machine {

void load(Frame& frame, const Instruction& instruction);
void store(Frame& frame, const Instruction& instruction);
void update_atomically(Frame& frame, const Instruction& instruction);

// This checks an access and tells the checker of it, and moves no data.
void check_only(Frame& frame, const Instruction& instruction);

}  // namespace keel::machine
