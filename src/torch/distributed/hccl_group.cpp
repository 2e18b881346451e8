// What torch_npu's ProcessGroupHCCL.cpp checks in each call. Where a tensor is not checked here, it is not checked
// there.

#include "distributed/hccl_group.h"

#include "distributed/reducers.h"

namespace keel::distributed {
namespace hccl {
namespace {

void check_type(const at::Tensor& tensor) {
  const c10::ScalarType type = tensor.scalar_type();
  TORCH_CHECK(tensor.layout() == c10::kStrided, "Tensors must be NPU and dense");
  TORCH_CHECK(c10::isIntegralType(type, /*includeBool=*/true) || type == c10::kFloat8_e4m3fn ||
                  type == c10::kFloat8_e5m2 || (c10::isFloatingType(type) && tensor.itemsize() > 1),
              "Unsupported data type for HCCL process group");
}

void check_tensors(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) {
    check_type(tensor);
    TORCH_CHECK(tensor.is_contiguous(tensor.suggest_memory_format()), "Tensors must be contiguous");
  }
}

void check_dense(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) {
    check_type(tensor);
    TORCH_CHECK(tensor.is_non_overlapping_and_dense(), "Tensors must be non-overlapping and dense");
  }
}

// Some reductions turn bytes and booleans into int32 first.
void check_reduction(const char* function, at::TensorList tensors, const c10d::ReduceOp& op, bool widens_bytes) {
  using Op = c10d::ReduceOp;
  constexpr std::array kTypes{c10::kChar, c10::kShort, c10::kInt, c10::kLong, c10::kHalf, c10::kFloat, c10::kBFloat16};
  for (const at::Tensor& tensor : tensors) {
    const c10::ScalarType type = tensor.scalar_type();
    const bool is_byte = type == c10::kByte || type == c10::kBool;
    TORCH_CHECK(is_byte ? widens_bytes : std::ranges::count(kTypes, type) != 0, "HCCL ", function,
                ": Unsupported data type at::k", is_byte ? "Byte/at::kBool" : c10::toString(type));
    TORCH_CHECK(op != Op::PREMUL_SUM || c10::isFloatingType(type),
                "PreMulSum Data type must be half, float, bfloat16 or double");
    TORCH_CHECK(op != Op::BAND && op != Op::BOR && op != Op::BXOR, "Cannot use ReduceOp.", name_of(op), " with HCCL");
  }
}

}  // namespace
}  // namespace hccl

ProcessGroup::Result HcclGroup::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  hccl::check_tensors(tensors);
  hccl::check_reduction("allreduce", tensors, options.reduceOp, /*widens_bytes=*/true);
  return ProcessGroup::allreduce(tensors, options);
}

ProcessGroup::Result HcclGroup::allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  hccl::check_dense(tensors);
  hccl::check_reduction("allreduce_coalesced", tensors, options.reduceOp, /*widens_bytes=*/true);
  return ProcessGroup::allreduce_coalesced(tensors, options);
}

ProcessGroup::Result HcclGroup::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  hccl::check_tensors(tensors);
  hccl::check_reduction("reduce", tensors, options.reduceOp, /*widens_bytes=*/true);
  return ProcessGroup::reduce(tensors, options);
}

// Shares of different sizes take another path, which has no list of types.
ProcessGroup::Result HcclGroup::reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                               const c10d::ReduceScatterOptions& options) {
  hccl::check_tensors(outputs);
  for (const Tensors& shares : inputs) {
    hccl::check_dense(shares);
    if (std::ranges::all_of(shares, [&](const at::Tensor& each) { return each.sizes() == shares[0].sizes(); })) {
      hccl::check_reduction("reduce_scatter", shares, options.reduceOp, /*widens_bytes=*/false);
    }
  }
  return ProcessGroup::reduce_scatter(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                                     const c10d::ReduceScatterOptions& options) {
  hccl::check_tensors(input);
  hccl::check_reduction("_reduce_scatter_base", input, options.reduceOp, /*widens_bytes=*/false);
  Tensors outputs{output};
  Tensors inputs{input};
  return ProcessGroup::reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                                const c10d::ReduceScatterOptions& options) {
  hccl::check_dense(outputs);
  hccl::check_dense(inputs);
  hccl::check_reduction("reduce_scatter_tensor_coalesced", inputs, options.reduceOp, /*widens_bytes=*/false);
  return ProcessGroup::reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  hccl::check_tensors(tensors);
  return ProcessGroup::broadcast(tensors, options);
}

ProcessGroup::Result HcclGroup::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) {
  std::ranges::for_each(outputs, hccl::check_dense);
  hccl::check_tensors(inputs);
  return ProcessGroup::allgather(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::_allgather_base(at::Tensor& output, at::Tensor& input,
                                                const c10d::AllgatherOptions& options) {
  hccl::check_tensors({input, output});
  return ProcessGroup::_allgather_base(output, input, options);
}

ProcessGroup::Result HcclGroup::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                        const c10d::ScatterOptions& options) {
  hccl::check_tensors(outputs);
  return ProcessGroup::scatter(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  hccl::check_tensors(outputs);
  hccl::check_tensors(inputs);
  return ProcessGroup::alltoall(outputs, inputs, options);
}

ProcessGroup::Result HcclGroup::alltoall_base(at::Tensor& output, at::Tensor& input,
                                              std::vector<int64_t>& output_splits, std::vector<int64_t>& input_splits,
                                              const c10d::AllToAllOptions& options) {
  hccl::check_tensors({output, input});
  return ProcessGroup::alltoall_base(output, input, output_splits, input_splits, options);
}

ProcessGroup::Result HcclGroup::send(Tensors& tensors, int peer, int tag) {
  hccl::check_tensors(tensors);
  return ProcessGroup::send(tensors, peer, tag);
}

ProcessGroup::Result HcclGroup::recv(Tensors& tensors, int peer, int tag) {
  hccl::check_tensors(tensors);
  return ProcessGroup::recv(tensors, peer, tag);
}

ProcessGroup::Result HcclGroup::recvAnysource(Tensors& /*tensors*/, int /*tag*/) {
  TORCH_CHECK(false, "ProcessGroupHCCL does not support recv from any source");
}

}  // namespace keel::distributed
