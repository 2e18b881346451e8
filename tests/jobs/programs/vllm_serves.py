"""With an argument this only starts the server on that model."""

import sys

import greedy
from vllm import LLM, SamplingParams

if __name__ == "__main__":
    if sys.argv[1:]:
        LLM(sys.argv[1], load_format="dummy", attention_backend="TRITON_ATTN", enforce_eager=True)
        sys.exit()
    limits = {"max_model_len": 128, "max_num_batched_tokens": 128, "max_num_seqs": 2}
    server = LLM(greedy.SMALL, attention_backend="TRITON_ATTN", enforce_eager=True, **limits)
    outputs = server.generate(greedy.PROMPTS, SamplingParams(temperature=0, max_tokens=greedy.TOKENS, ignore_eos=True))
    assert [list(each.outputs[0].token_ids) for each in outputs] == greedy.expected_tokens(), outputs
