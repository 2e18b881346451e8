// Blas.cpp and cuBlasCommonArgs.h: cuBLAS needs a workspace, and matrices whose rows or columns are contiguous.

#include "allocators/workspaces.h"
#include "core/torch_version.h"
#include "scripts/scripts.h"

namespace keel::scripts {
namespace {

Tensor for_blas(Host& host, const Tensor& matrices) {
  const auto lies_along = [&](int64_t inner, int64_t outer) {
    return matrices.stride(inner) == 1 && matrices.stride(outer) >= std::max<int64_t>(1, matrices.size(inner));
  };
  const bool is_dense_matrix = matrices.dim() == 2 && matrices.is_non_overlapping_and_dense();
  return is_dense_matrix || lies_along(-1, -2) || lies_along(-2, -1) ? matrices : host.contiguous(matrices);
}

// cuBLASLt adds a row of biases in the same kernel.
bool fuses_bias(const Host& host, const Tensor& right) {
  const Tensor bias = host["self"];
  const c10::IValue& beta = host.call()["beta"];
  return host["mat1"].defined() && bias.dim() == 1 && bias.is_contiguous() && beta.toScalar().equal(1) &&
         bias.is_floating_point() && right.size(0) > 1 && right.size(1) > 1;
}

// cuBLAS goes by columns, so it is given the product transposed, and the right operand first.
template <size_t first>
void multiply(Host& host) {
  const Tensor& left = host.call().arguments()[first].toTensor();
  const Tensor& right = host.call().arguments()[first + 1].toTensor();
  host.results();
  if (left.numel() != 0 && right.numel() != 0) {
    const std::array operands{for_blas(host, right), for_blas(host, left)};
    host.use_workspace(fuses_bias(host, right) ? workspaces::kBlasLt : workspaces::kBlas);
  }
}

void multiply_by_vector(Host& host) {
  host.results();
  if (host["mat"].numel() != 0) {
    const Tensor vector = host["vec"].stride(0) == 0 ? host.contiguous(host["vec"]) : host["vec"];
    const Tensor matrix = for_blas(host, host["mat"]);
    host.use_workspace(workspaces::kBlas);
  }
}

template <workspaces::Library library>
void only_workspace(Host& host) {
  host.results();
  host.use_workspace(library);
}

// GroupedBlas.cpp has a kernel of its own for these GPUs, and otherwise multiplies group by group.
void multiply_groups(Host& host) {
  const int major = gpu().capability / 10;
  if ((major != 9 && major != 10) || host["self"].scalar_type() != c10::kBFloat16) {
    only_workspace<workspaces::kBlas>(host);
  }
}

}  // namespace

void add_products() {
  ops::add_script("mm bmm", multiply<0>);
  ops::add_script("addmm _addmm_activation baddbmm addbmm", multiply<1>);
  ops::add_script("addmv", multiply_by_vector);
  ops::add_script("dot vdot", only_workspace<workspaces::kBlas>);
  ops::add_script("_scaled_mm _scaled_mm_v2", only_workspace<workspaces::kBlasLt>);
  ops::add_script("_grouped_mm", multiply_groups);
  if (!release::kSeparatesBlasHandles) {
    ops::add_script("_int_mm", only_workspace<workspaces::kBlas>);
  }
}

}  // namespace keel::scripts
