# expect: peak 6643777536 +- 199313326
# needs: triton
# flags: --dry-run
# env: TORCHINDUCTOR_USE_EXPERIMENTAL_BENCHMARKER=0
# gpu: a100
# torch: 2.6.0
# note: the published figure is reserved memory, so that is what the last line prints. PyTorch 2.6 timed its kernels
#   with Triton's benchmarker, which takes 256 MiB. The default of later releases takes 40.
# source: https://github.com/rasbt/LLMs-from-scratch/blob/28c65cd/ch05/10_llm-training-speed/README.md, step 8
import torch
import torch.nn.functional as F
from torch import nn

norm, gelu = lambda: nn.LayerNorm(768), lambda: nn.GELU("tanh")


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(768, 2304, bias=False), nn.Linear(768, 768)

    def forward(self, x):
        b, t, _ = x.shape
        q, k, v = self.qkv(x).view(b, t, 3, 12, 64).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1 * self.training, is_causal=True)
        return self.out(y.transpose(1, 2).contiguous().view(b, t, 768))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = Attention()
        self.mlp = nn.Sequential(nn.Linear(768, 3072), gelu(), nn.Linear(3072, 768))
        self.first, self.second, self.drop = norm(), norm(), nn.Dropout(0.1)

    def forward(self, x):
        for before, part in (self.first, self.attend), (self.second, self.mlp):
            skip = x
            x = before(x)
            x = part(x)
            x = self.drop(x)
            x = x + skip
        return x


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.drop = nn.Embedding(50257, 768), nn.Embedding(1024, 768), nn.Dropout(0.1)
        self.blocks = nn.Sequential(*[Block() for _ in range(12)])
        self.last, self.head = norm(), nn.Linear(768, 50257, bias=False)

    def forward(self, ids):
        words, places = self.words(ids), self.places(torch.arange(ids.shape[1], device=ids.device))
        x = words + places
        x = self.drop(x)
        x = self.blocks(x)
        x = self.last(x)
        return self.head(x)


def batch_loss():
    ids, targets = (torch.randint(50257, (8, 1024)).cuda() for _ in range(2))
    logits = model(ids)
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


model = torch.compile(Model()).cuda().bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step in range(4):
    optimizer.zero_grad()
    loss = batch_loss()
    loss.backward()
    optimizer.step()
    if step % 2 == 0:
        model.eval()
        with torch.no_grad():
            batch_loss().item(), batch_loss().item()
        model.train()
model.eval()
text = torch.randint(50257, (1, 4)).cuda()
for _ in range(50):
    with torch.no_grad():
        logits = model(text)
    text = torch.cat([text, logits[:, -1].argmax(-1, keepdim=True)], 1)
print(f"peak_allocated={torch.cuda.memory_reserved()}")
