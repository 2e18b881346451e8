# expect: peak 53246857052 +- 1597405711
# flags: --dry-run --ranks 8
# gpu: h200
# torch: 2.6
# env: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
# counter: the published figure is reserved memory, so that is what the last line prints
# source: a public log of pytorch/torchtitan at fb0a942f1 on 8 H200s; 42.08 GiB after step 1
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

torch.backends.cuda.enable_cudnn_sdp(False)  # the measured release took flash attention
aten, T = torch.ops.aten, 8192


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4096))

    def forward(self, x):
        unit = (lambda f: f * (f.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt())(x.float()).type_as(x)
        return unit * self.weight


def rotate(q, k, turns):
    pairs = [torch.view_as_complex(t.float().reshape(1, T, -1, 64, 2)) for t in (q, k)]
    turned = [torch.view_as_real(t * turns.view(1, T, 1, 64)).flatten(3) for t in pairs]
    return turned[0].type_as(q), turned[1].type_as(k)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(4096, n, bias=False) for n in (4096, 1024, 1024, 4096))
        self.gate, self.down, self.up = (
            nn.Linear(*n, bias=False) for n in ((4096, 14336), (14336, 4096), (4096, 14336))
        )
        self.first, self.second = Norm(), Norm()

    def attend(self, x, turns):
        q, k, v = (f(x).view(1, T, -1, 128) for f in (self.q, self.k, self.v))
        q, k = rotate(q, k, turns)
        k, v = (t[:, :, :, None].expand(1, T, 8, 4, 128).reshape(1, T, 32, 128) for t in (k, v))
        y = F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=True)
        return self.o(y.transpose(1, 2).contiguous().view(1, T, 4096))

    def mlp(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))

    def forward(self, x, turns):
        h = x + self.attend(self.first(x), turns)
        return h + self.mlp(self.second(h))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.blocks = nn.Embedding(128256, 4096), nn.ModuleList(Block() for _ in range(32))
        self.last, self.head = Norm(), nn.Linear(4096, 128256, bias=False)
        self.register_buffer("turns", torch.ones(T, 64, dtype=torch.complex64))

    def forward(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, self.turns)
        x = self.last(x)
        return self.head(x)


def keep_attention_and_odd_products():
    products = {False: 0, True: 0}

    def policy(context, op, *args, **kwargs):
        products[context.is_recompute] += op == aten.mm.default
        keep = (
            products[context.is_recompute] % 2
            if op == aten.mm.default
            else op == aten._scaled_dot_product_flash_attention.default
        )
        return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


torch.cuda.set_device(0)
dist.init_process_group("nccl")
with torch.device("meta"):
    model = Model()
precision = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
for i, block in enumerate(model.blocks):
    block = checkpoint_wrapper(block, context_fn=keep_attention_and_odd_products, preserve_rng_state=False)
    model.blocks[i] = fully_shard(block, mp_policy=precision, reshard_after_forward=i < 31)
fully_shard(model, mp_policy=precision, reshard_after_forward=False)  # that release never resharded the root
model.to_empty(device="cuda")
for tensor in (*model.parameters(), *model.buffers()):
    nn.init.zeros_(tensor)
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
for step in range(4):
    ids, targets = torch.randint(128256, (2, 1, T)).cuda()
    optimizer.zero_grad()
    logits = model(ids)
    loss = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
    del logits
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    print(f"step {step + 1}: {torch.cuda.max_memory_reserved() / 2**30:.2f} GiB")
print(f"peak_allocated={torch.cuda.max_memory_reserved()}")
