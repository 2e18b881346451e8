"""A dry run needs no weights: it fetches headers from a hub, and takes a local config alone."""

import http.server
import json
import re
import textwrap
import threading

import pytest
import torch

safetensors = pytest.importorskip("safetensors.torch")
pytest.importorskip("transformers")

CONTENT = safetensors.save({"weight": torch.ones(1 << 20), "positions": torch.arange(5)})


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        body = CONTENT[int(asked[1]) : int(asked[2]) + 1] if asked else CONTENT
        self.send_response(206 if asked else 200)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": "c" * 40, "ETag": '"e1"'}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += self.wfile.write(body)

    do_GET = do_HEAD


@pytest.fixture
def hub():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.sent = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def download(machine, hub, code, *flags):
    code = f"from huggingface_hub import hf_hub_download as get\n{textwrap.dedent(code)}"
    machine.hand_over()
    return machine.dry_run(*flags, "python", "-c", code, HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}")


@pytest.mark.parametrize("machine", ["root", "user,no-namespaces"], indirect=True)
def test_only_the_header_and_small_integers_are_fetched(machine, hub):
    code = """
    from safetensors.numpy import load_file
    tensors = load_file(get("a/b", "model.safetensors"))
    print(tensors["weight"].shape, tensors["weight"].sum(), tensors["positions"])
    """
    result = download(machine, hub, code)
    assert result.stdout == "(1048576,) 0.0 [0 1 2 3 4]\n"
    assert "weights that were not downloaded" in result.stderr
    assert hub.sent < 1000
    assert not list(machine.home.iterdir())


@pytest.mark.parametrize("machine", ["root", "user,no-namespaces"], indirect=True)
def test_holes_never_reach_a_folder_that_is_kept(machine, hub):
    (machine.work / "kept").mkdir()
    (machine.work / "link").symlink_to(machine.work / "kept")
    code = """
    import os
    if os.fork() == 0:  # A script's commands share one cache.
        get("a/b", "model.safetensors")
        os._exit(0)
    os.wait()
    get("a/b", "model.safetensors", local_dir="kept/copy")
    get("a/b", "model.safetensors", cache_dir="link/cache")
    """
    download(machine, hub, code, "--writable", "kept")
    assert [file.read_bytes() == CONTENT for file in (machine.work / "kept").rglob("*.safetensors")] == [True, True]


@pytest.mark.parametrize("beside", ["nothing", "an index and pointers"])
def test_a_config_is_enough_for_qlora(answered, tmp_path, beside):
    pytest.importorskip("bitsandbytes")
    (folder := tmp_path / "model").mkdir()
    config = {"model_type": "llama", "num_hidden_layers": 2, "tie_word_embeddings": True, "dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config))
    if beside != "nothing":
        (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "model-1.safetensors"}}')
        (folder / "model-1.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    before = sorted(folder.iterdir())
    code = """
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig
    model, loading = AutoModelForCausalLM.from_pretrained(
        "model", quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant=True),
        device_map="cuda", attn_implementation="flash_attention_2", output_loading_info=True,
    )
    assert not any(loading.values()), loading
    print(torch.cuda.memory_allocated())
    model.generate(torch.ones(1, 4096, dtype=torch.long, device="cuda"), max_new_tokens=2)
    """
    summary, answer = answered(code, "--writable", folder)
    assert "made-up weights for model, which has none; bitsandbytes' CUDA library; flash_attn." in summary
    layers, embedding = 2 * 4096 * (4 * 4096 + 3 * 11008), 32000 * 4096
    assert answer["split"]["parameters"] == pytest.approx(layers / 2 + 2 * embedding, rel=0.02)
    assert answer["split"]["kv_cache"] > 0
    library = next(each for each in answer["holders"] if "transformers" in each["at"]["file"] and each["caller"])
    assert library["caller"]["file"].endswith("program.py")
    assert f"program.py:{library['caller']['line']}  " in summary
    assert sorted(folder.iterdir()) == before


def test_a_file_may_be_larger_than_this_machines_memory(dry_run):
    code = """
    from safetensors.torch import load_file, save_file
    save_file({"weight": torch.empty(1 << 39, dtype=torch.uint8, device="cuda")}, "large.safetensors")
    assert load_file("large.safetensors")["weight"].cuda().numel() == 1 << 39
    """
    dry_run(code, "--memory", "1TB")
