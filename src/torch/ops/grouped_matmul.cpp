// The kernel of torch_npu's npu_grouped_matmul. Only the device reads the groups' sizes, so the caller never waits.

#include <ATen/ops/mm.h>

#include "ops/family.h"

namespace keel::ops::grouped_matmul {
namespace {

// With a matrix for each group, the groups are rows of `x`. With one matrix, they cut the dimension that is summed, and
// each has a result of its own. `ends` has each group's last index plus one.
void multiply(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& ends,
              const std::optional<at::Tensor>& bias, const at::Tensor& out) {
  const bool cuts_rows = weight.dim() == 3;
  const int64_t extent = x.size(cuts_rows ? 0 : 1);
  const auto end_of = ends.accessor<int64_t, 1>();
  out.zero_();
  for (int64_t group = 0, begin = 0; group < end_of.size(0); begin = end_of[group++]) {
    const int64_t end = end_of[group];
    TORCH_CHECK(begin <= end && end <= extent, "npu_grouped_matmul: group_list has group ", group, " from ", begin,
                " to ", end, ", in a dimension of ", extent);
    if (begin == end) {
      continue;
    }
    const at::Tensor left = x.slice(cuts_rows ? 0 : 1, begin, end);
    const at::Tensor right = cuts_rows ? weight[group] : weight.slice(0, begin, end);
    const at::Tensor product = at::mm(left.to(c10::kFloat), right.to(c10::kFloat));
    (cuts_rows ? out.slice(0, begin, end) : out[group]).copy_(bias ? product.add_((*bias)[group]) : product);
  }
}

}  // namespace

void define() {
  auto& library = *new torch::Library(torch::Library::FRAGMENT, "_keel", std::nullopt, __FILE__, __LINE__);
  library.def("grouped_matmul(Tensor x, Tensor weight, Tensor ends, Tensor? bias, Tensor(a!) out) -> ()");
  library.impl("grouped_matmul", c10::kCPU, TORCH_FN(multiply));
  Define("_keel::grouped_matmul").traits(kOverwrites | kReadsPart | kChecksValues);
}

}  // namespace keel::ops::grouped_matmul
