"""Writes the configs of published models, and the small files that the jobs expect. No model gets weights."""

import json
from pathlib import Path

from transformers import AutoTokenizer

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"

LLAMA_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
FLUX = {
    "model_index.json": {
        "_class_name": "FluxPipeline",
        "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "text_encoder_2": ["transformers", "T5EncoderModel"],
        "transformer": ["diffusers", "FluxTransformer2DModel"],
        "vae": ["diffusers", "AutoencoderKL"],
    },
    "scheduler/scheduler_config.json": {"use_dynamic_shifting": True},
    "text_encoder/config.json": {
        "model_type": "clip_text_model",
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_attention_heads": 12,
    },
    "text_encoder_2/config.json": {
        "model_type": "t5",
        "d_model": 4096,
        "d_ff": 10240,
        "num_layers": 24,
        "num_heads": 64,
        "feed_forward_proj": "gated-gelu",
    },
    "transformer/config.json": {"_class_name": "FluxTransformer2DModel", "guidance_embeds": True},
    "vae/config.json": {
        "_class_name": "AutoencoderKL",
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
        "latent_channels": 16,
        "shift_factor": 0.1159,
        "sample_size": 1024,
    },
}


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


if __name__ == "__main__":
    save("llama-8b/config.json", LLAMA_8B)
    for name, content in FLUX.items():
        save(f"flux/{name}", content)
    save("resnet/config.json", {"architecture": "resnet50", "pretrained_cfg": {"num_classes": 1000}})
    tokenizer = AutoTokenizer.from_pretrained(SMALL)
    for folder in ("llama-8b", "assets/hf/Qwen3-30B-A3B"):
        tokenizer.save_pretrained(folder)
    save("tests/assets/c4_test/data.json", {"text": "Keel runs on the host. " * 20_000})
