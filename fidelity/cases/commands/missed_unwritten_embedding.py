# expect: report unwritten
# gpu: h100
# source: after to_empty() a table is garbage until it is initialised, however many rows it has.
import torch

table = torch.nn.Embedding(32000, 256, device="meta").to_empty(device="cuda")
print(table(torch.arange(4, device="cuda")).sum().item())
