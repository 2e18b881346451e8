#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

// What ProcessGroupNCCL asks of a call's tensors. Each is a reject() if it fails.
namespace keel::distributed::nccl {

// check_gpu_single_tensor in ProcessGroupNCCL.cpp, for a collective and for a send or receive.
void check_contiguous(at::TensorList tensors);
void check_dense_for_transfer(at::TensorList tensors);

// check_gpu_tensors_same_device there.
void check_dense(at::TensorList tensors);

// getNcclDataType in NCCLUtils.hpp, and to_nccl_data_type in torch/csrc/cuda/nccl.cpp, which differ in their error.
void check_type(at::TensorList tensors);
void check_convertible(at::TensorList tensors);

// The type, and getNcclReduceOp in ProcessGroupNCCL.cpp.
void check_reduction(at::TensorList tensors, const c10d::ReduceOp& op);

// An error of NCCL's own, as PyTorch words it.
std::exception_ptr invalid_usage(const std::string& detail);

}  // namespace keel::distributed::nccl
