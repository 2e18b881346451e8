# expect: ok
# gpu: h100
# source: docs/graphs.md: a replay draws the numbers that eager code would.
import torch
import torch.nn.functional as F

x = torch.arange(512.0, device="cuda").sin().view(1, 1, 64, 8)  # float32, so the memory-efficient backend
torch.manual_seed(5)
eager = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    replayed = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
torch.manual_seed(5)
graph.replay()
assert torch.equal(eager, replayed)
