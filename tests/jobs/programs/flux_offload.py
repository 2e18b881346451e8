"""FLUX.1 with group offloading. The tokenizers are left out, so the encoders are called with token ids."""

import torch
from diffusers import FluxPipeline

pipeline = FluxPipeline.from_pretrained("flux", torch_dtype=torch.bfloat16, tokenizer=None, tokenizer_2=None)
pipeline.enable_group_offload(torch.device("cuda"), offload_type="leaf_level", use_stream=True)
with torch.no_grad():
    tokens = torch.ones(1, 512, dtype=torch.long, device="cuda")
    pooled, prompt = pipeline.text_encoder(tokens[:, :77]).pooler_output, pipeline.text_encoder_2(tokens)[0]
(image,) = pipeline(prompt_embeds=prompt, pooled_prompt_embeds=pooled, num_inference_steps=3).images
assert image.size == (1024, 1024)
