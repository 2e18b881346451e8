#pragma once

#include "targets/cuda/temporaries.h"

// These take the temporaries of cuda/SpectralOps.cpp, and lay the results out as it does.
namespace keel::ops::transforms::memory {

using cuda::Planner;

void complex_to_complex(Planner& planner);
void real_to_complex(Planner& planner);
void complex_to_real(Planner& planner);

}  // namespace keel::ops::transforms::memory
