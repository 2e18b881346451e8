# expect: error CUDA error: invalid (configuration )?argument
# needs: ninja nvcc
# source: https://github.com/harvardnlp/genbmm/issues/12
# note: CUDA 12's runtime says "invalid configuration argument", and CUDA 13's "invalid argument".
import torch
from torch.utils.cpp_extension import load_inline

ext = load_inline(
    "grid_z",
    "torch::Tensor run(torch::Tensor x);",
    r"""
#include <c10/cuda/CUDAException.h>
__global__ void row_max(const float* x, float* y) { int b = blockIdx.z; y[b] = fmaxf(x[2 * b], x[2 * b + 1]); }
torch::Tensor run(torch::Tensor x) {
  auto y = x.new_empty({x.size(0)});
  row_max<<<dim3(1, 1, x.size(0)), 1>>>(x.data_ptr<float>(), y.data_ptr<float>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}
""",
    functions=["run"],
)

x = torch.randn(100_000, 2, device="cuda")
assert torch.equal(ext.run(x), x.amax(1))
