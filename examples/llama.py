"""Trains Llama 3 8B from scratch, for ever. Its argument is the batch's size, which is 1 by default."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

batch = int(sys.argv[1]) if sys.argv[1:] else 1
config = LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8)
model = LlamaForCausalLM(config).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
while True:
    tokens = torch.randint(config.vocab_size, (batch, 2048)).cuda()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
