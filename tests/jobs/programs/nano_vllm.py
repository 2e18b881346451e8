"""nano-vllm has only Qwen's architecture, and needs a power of two of key heads. SmolLM2 is padded with zeros."""

import greedy
from nanovllm import LLM, SamplingParams
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config, Qwen2ForCausalLM

llama = AutoModelForCausalLM.from_pretrained(greedy.SMALL)
settings = {name: value for name, value in llama.config.to_dict().items() if name != "model_type"}
settings |= {"attention_bias": True, "num_attention_heads": 12, "num_key_value_heads": 4}
qwen = Qwen2ForCausalLM(Qwen2Config(**settings)).to(llama.dtype).requires_grad_(False)
weights = llama.state_dict()
for name, parameter in qwen.named_parameters():
    parameter.zero_()
    if name in weights:
        parameter[tuple(map(slice, weights[name].shape))] = weights[name]
qwen.config.rope_theta = qwen.config.rope_parameters["rope_theta"]
qwen.save_pretrained("qwen")
AutoTokenizer.from_pretrained(greedy.SMALL).save_pretrained("qwen")

expected = greedy.expected_tokens()
server = LLM("qwen", max_model_len=256, max_num_batched_tokens=256, max_num_seqs=8)
outputs = server.generate(greedy.PROMPTS, SamplingParams(1e-9, greedy.TOKENS, ignore_eos=True))
assert [each["token_ids"] for each in outputs] == expected, (outputs, expected)
