#pragma once

#include <memory>
#include <span>

#include "machine/kernel.h"

// The machine's front end for Triton's IR, in which tensor descriptors have been rewritten as pointers.
namespace keel::machine::ttir {

struct Options {
  std::string name;
  std::vector<std::string> parameter_names;

  // GPUs before Ampere compute a TF32 product in full precision.
  bool has_tf32 = true;
};

// It throws NotSupported for what the machine lacks, and Error for text that is not valid. Both name the line.
std::unique_ptr<Kernel> compile(std::string_view text, const Options& options);

}  // namespace keel::machine::ttir
