"""The QLoRA recipe with TRL. The arguments are the model, the tokens in a row, and the steps."""

import sys

import datasets
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from trl import SFTConfig, SFTTrainer

name, length, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
quantization = BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=torch.bfloat16
)
model = AutoModelForCausalLM.from_pretrained(
    name,
    quantization_config=quantization,
    dtype=torch.bfloat16,
    device_map="auto",
    attn_implementation="flash_attention_2",
)
rows = [{"text": f"Row {index}: the keel of a ship runs along the bottom of its hull. " * length} for index in range(4)]
arguments = SFTConfig(
    "adapter",
    optim="paged_adamw_8bit",
    learning_rate=1e-3,
    max_length=length,
    max_steps=steps,
    per_device_train_batch_size=2,
    logging_steps=1,
    bf16=True,
)
lora = LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
trainer = SFTTrainer(model, arguments, train_dataset=datasets.Dataset.from_list(rows), peft_config=lora)
trainer.train()
print("losses:", *(entry["loss"] for entry in trainer.state.log_history if "loss" in entry))
