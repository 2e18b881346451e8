#pragma once

#include "ops/attention.h"

// The temporaries of CUDA's attention kernels. Each function takes them in CUDA's order, and the
// caller holds them for as long as CUDA does.
namespace keel::ops::attention {

using Temporaries = std::vector<c10::DataPtr>;

// A backward pass first copies the tensors that do not have their tokens before their heads.
Temporaries contiguous_copies(std::initializer_list<at::Tensor> tensors);

// These come after the results.
Temporaries flash_forward_temporaries(const Attention& call);
Temporaries flash_backward_temporaries(const Attention& call);
Temporaries efficient_forward_temporaries(const Attention& call);
Temporaries efficient_backward_temporaries(const Attention& call);
Temporaries cudnn_backward_temporaries(const Attention& call);

}  // namespace keel::ops::attention
