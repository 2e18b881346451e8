# expect: ok
# flags: --npu
# source: op-plugin's documents of these three. LLaMA-Factory, ms-swift, verl and MindSpeed call them for every mixture
#   of experts.
import torch
import torch_npu

tokens = torch.arange(8, device="npu", dtype=torch.bfloat16).view(4, 2)
experts = torch.tensor([[1], [0], [1], [0]], device="npu", dtype=torch.int32)
grouped, order = torch_npu.npu_moe_token_permute(tokens, experts)
weights = torch.eye(2, device="npu", dtype=torch.bfloat16).repeat(2, 1, 1)
counts = torch.tensor([2, 2], device="npu")
(out,) = torch_npu.npu_grouped_matmul(
    [grouped], [weights], group_list=counts, split_item=2, group_type=0, group_list_type=1
)
assert torch.equal(torch_npu.npu_moe_token_unpermute(out, order), tokens)
