"""What Transformers generates from a few prompts, for servers to be compared with."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "One, two, three, four, five, six,"]
TOKENS = 8


def expected_tokens():
    tokenizer, model = (
        AutoTokenizer.from_pretrained(SMALL),
        AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32"),
    )
    prompts = [torch.tensor([tokenizer.encode(prompt)]) for prompt in PROMPTS]
    return [
        model.generate(each, max_new_tokens=TOKENS, do_sample=False)[0, each.shape[1] :].tolist() for each in prompts
    ]
