#pragma once

#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "symmetric/window.h"

namespace keel::distributed {

// Registers the allocator behind symm_mem.empty(), and the symm_mem operators.
void register_symmetric_memory();
void register_symmetric_operators();

// The first call is collective. If the address is not symmetric, this rank and the others throw.
std::shared_ptr<symmetric::Window> rendezvous(const void* address, const std::string& group);

const symmetric::Window& window_of(c10d::symmetric_memory::SymmetricMemory& handle);

}  // namespace keel::distributed
