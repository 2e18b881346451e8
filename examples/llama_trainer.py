"""Llama 3 8B in Transformers' Trainer, which saves at every step. Try `keel run --gpu h200 --dry-run` on it."""

import datasets
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8)


def tokenize(row: dict[str, str]) -> dict[str, list[int]]:
    tokens = list(row["text"].encode())[:2048]
    return {"input_ids": tokens, "labels": tokens}


rows = datasets.Dataset.from_dict({"text": [f"Example {index}. " * 256 for index in range(16)]})
arguments = TrainingArguments(
    "checkpoints", max_steps=3, per_device_train_batch_size=1, save_steps=1, save_total_limit=1, bf16=True
)
model = LlamaForCausalLM(config).to(torch.bfloat16)
Trainer(model, arguments, train_dataset=rows.map(tokenize, remove_columns="text")).train()
