"""An 8B model in the Trainer, with DeepSpeed's ZeRO-3 and both kinds of offloading."""

import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

on_the_host = {"device": "cpu", "pin_memory": True}
deepspeed = {
    "bf16": {"enabled": True},
    "optimizer": {"type": "AdamW", "params": {"lr": "auto"}},
    "zero_optimization": {"stage": 3, "offload_optimizer": on_the_host, "offload_param": on_the_host},
    "train_micro_batch_size_per_gpu": "auto",
}
arguments = TrainingArguments(
    "out", deepspeed=deepspeed, bf16=True, per_device_train_batch_size=1, gradient_checkpointing=True
)
model = AutoModelForCausalLM.from_pretrained("llama-8b", dtype=torch.bfloat16)
tokens = torch.arange(2048)
Trainer(model, arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 256).train()
