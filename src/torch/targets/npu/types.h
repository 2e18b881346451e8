#pragma once

#include "targets/npu/target.h"

// The types and dimensions that CANN's operators refuse.
namespace keel::npu {

void choose_family(Family family);

// With JIT compilation on, an operator that has a compiled form does not go through CANN's lists. The caller drops the
// plans, which keep their checks' results.
void set_jit_compile(bool is_on);
bool is_jit_compile_on();

void add_type_checks();

inline std::string_view without_namespace(std::string_view name) { return name.substr(name.find("::") + 2); }

}  // namespace keel::npu
