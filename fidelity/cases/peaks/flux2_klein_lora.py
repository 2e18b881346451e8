# expect: peak 10710155264 +- 321304657
# flags: --dry-run
# gpu: l40s
# needs: diffusers peft
# torch: 2.12
# note: the published maximum also spans steps that follow image generation
# counter: the published figure is reserved memory, so that is what the last line prints
# source: https://github.com/huggingface/peft/blob/5d602fd/method_comparison/image-gen/results/lora--flux2-klein-default.json
import torch
from diffusers import Flux2Transformer2DModel
from peft import LoraConfig, get_peft_model
from transformers import Dinov2Config, Dinov2Model

judge = Dinov2Model(Dinov2Config(image_size=518, patch_size=14)).cuda()
torch.set_default_dtype(torch.bfloat16)
model = Flux2Transformer2DModel(
    num_layers=5, num_single_layers=20, num_attention_heads=24, joint_attention_dim=7680, guidance_embeds=False
)
torch.set_default_dtype(torch.float32)
model.enable_gradient_checkpointing()
targets = [
    "to_k",
    "to_q",
    "to_v",
    "to_out.0",
    "add_q_proj",
    "add_k_proj",
    "add_v_proj",
    "to_add_out",
    "linear_in",
    "linear_out",
    "to_qkv_mlp_proj",
]
model = get_peft_model(model, LoraConfig(r=32, target_modules=targets)).cuda().train()
assert model.get_nb_trainable_parameters() == (38_338_560, 3_913_883_136), model.get_nb_trainable_parameters()
optimizer = torch.optim.AdamW(model.parameters())
prompts = torch.randn(14, 512, 7680, dtype=torch.bfloat16, device="cuda")
pictures = torch.randn(14, 1024, 128, dtype=torch.bfloat16, device="cuda")
torch.cuda.empty_cache()
torch.cuda.reset_peak_memory_stats()
for step in range(4):
    pick = torch.tensor([step, step + 1], device="cuda")
    clean, prompt = pictures[pick], prompts[pick]
    noise, sigma = torch.randn_like(clean), torch.rand(2, 1, 1).to(clean)
    noisy = (1 - sigma) * clean + sigma * noise
    places = [torch.zeros(2, n, 4, dtype=torch.long, device="cuda") for n in (512, 1024)]
    optimizer.zero_grad()
    flow = model(
        hidden_states=noisy,
        timestep=sigma.flatten().float(),
        guidance=None,
        encoder_hidden_states=prompt,
        txt_ids=places[0],
        img_ids=places[1],
        return_dict=False,
    )[0]
    loss = (flow.float() - (noise - clean).float()).pow(2).mean()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print("allocated after the step (published: 8,891,301,202)", torch.cuda.memory_allocated())
print(f"peak_allocated={torch.cuda.max_memory_reserved()}")
