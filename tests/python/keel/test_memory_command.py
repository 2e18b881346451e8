"""keel memory, and the policies against recorded traces."""

import bz2
import gzip
import io
import json
import lzma
import math
import os
import pickle
import random
import zipfile
from pathlib import Path

import prediction
import pytest
import torch
from support import KEEL, SHARED, blocked, run, run_python

from keel._cli import _native, main
from keel._cli.memory import read_traces, snapshot_file

MIB = 1 << 20
TRACES = SHARED / "traces"

# Peak requested and recorded peak reserved.
PUBLIC = {
    "federated_zeroth_order": (1_783_664_516, 1_897_922_560),
    "gpt_medium_train_ctx1024": (24_207_167_496, 25_178_406_912),
    "gpt_compiled_train": (3_849_232_640, 4_238_344_192),
    "npu_resnet_train": (471_498_368, 551_550_976),
    "npu_resnet_empty_cache": (597_327_488, 662_700_032),
    "npu_resnet_empty_cache_expandable": (597_327_488, 643_825_664),
}

needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="the public traces are absent")


@pytest.fixture
def keel_memory(tmp_path, capsys):
    def run(content, *options, status=0):
        path = content if isinstance(content, Path) else tmp_path / "snapshot"
        if path is not content:
            path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
        assert main(["memory", str(path), *map(str, options)]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)["devices"] if "--json" in options else output.out

    return run


def event(action, address, size, name="step"):
    frames = [{"filename": "lib/site-packages/torch/nn/module.py", "line": 1, "name": "call"}]
    frames.append({"filename": "/work/train.py", "line": 7, "name": name})
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": frames}


def snapshot_of(*events):
    return {"segments": [], "device_traces": [list(events)]}


# A small block pins a freed segment, so CUDA's default needs room for both large ones.
FRAGMENTING = snapshot_of(
    event("alloc", 1, 100 * MIB),
    event("free_completed", 1, 100 * MIB),
    event("alloc", 2, 2 * MIB),
    event("alloc", 3, 118 * MIB),
)


def test_json_gives_each_conf_as_given(keel_memory):
    confs = ["policy:cuda", " expandable_segments:True", "policy:compact"]
    (device,) = keel_memory(FRAGMENTING, "--json", *(part for conf in confs for part in ("--conf", conf)))
    assert device == {
        "device": 0,
        "peak_requested": 120 * MIB,
        "recorded_peak_reserved": 0,
        "replays": [
            {"conf": conf, "peak_reserved": size * MIB, "min_capacity": size * MIB}
            for conf, size in zip(confs, (218, 120, 120), strict=True)
        ],
    }


def test_the_report_names_the_users_line_and_ends_with_the_setting(keel_memory):
    report = keel_memory(FRAGMENTING)
    assert "train.py:7 in step" in report
    assert "cold allocator" in report
    assert report.endswith("\nPYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n")
    assert "leave PYTORCH_CUDA_ALLOC_CONF unset" in keel_memory(snapshot_of(event("alloc", 1, 100 * MIB)))


def failing(live, asked, free):
    oom = {
        "action": "oom",
        "size": asked,
        "device_free": free,
        "stream": 0,
        "frames": event("", 0, 0, "grow")["frames"],
    }
    return snapshot_of(event("segment_alloc", 1, live), event("alloc", 1, live), oom)


def test_the_failed_request_is_explained_and_counted(keel_memory):
    report = keel_memory(failing(100 * MIB, 4096 * MIB, 924 * MIB))
    assert "a request of 4.00 GiB at train.py:7 in grow, with 100.00 MiB live of the 1.00 GiB" in report
    assert "getting past that request needs 4.10 GiB" in report
    assert "so no setting helps" in report
    assert keel_memory(failing(100 * MIB, 4096 * MIB, 0), "--json")[0]["oom"]["size"] == 4096 * MIB
    assert "a request of 1048576.00 GiB" in keel_memory(failing(100 * MIB, 1 << 50, 0))


def test_the_recorded_setting_is_not_advised_again(keel_memory):
    report = keel_memory(FRAGMENTING | {"allocator_settings": {"expandable_segments": True, "max_split_size": -1}})
    assert report.endswith(
        "no setting that was tried needs less: keep PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.\n"
    )


def test_keels_own_failure_with_its_settings(keel_memory, tmp_path):
    code = """
    torch.cuda.memory._record_memory_history()
    held = [torch.empty(20 << 20, dtype=torch.uint8, device="cuda") for _ in range(6)]
    try:
        torch.empty(16 << 20, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError as error:
        print(error)
    torch.cuda.memory._dump_snapshot("own")
    """
    settings = {"KEEL_GPU": "t4", "KEEL_MEMORY": "128MiB", "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"}
    message = run_python(code, cwd=tmp_path, **settings).stdout
    assert "out of memory" in message
    assert "ragment" not in message
    assert keel_memory(tmp_path / "own", "--json")[0]["recorded_conf"] == "policy:cuda,max_split_size_mb:64"
    assert "8.00 MiB more than there was" in keel_memory(tmp_path / "own")


def test_a_snapshot_without_history_shows_what_is_live(keel_memory):
    block = {"address": 0, "size": 2 * MIB, "requested_size": 2 * MIB, "state": "active_allocated", "frames": []}
    segment = {"device": 0, "address": 0, "total_size": 2 * MIB, "stream": 0, "blocks": [block]}
    report = keel_memory({"segments": [segment], "device_traces": [[]]})
    assert "There is no history" in report
    assert "2.00 MiB" in report


def zip_of(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for index, content in enumerate(contents):
            archive.writestr(f"folder/{index}.pickle", content)
    return file.getvalue()


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress, zip_of])
def test_a_compressed_snapshot_reads_as_the_plain_one(keel_memory, compress):
    packed = compress(pickle.dumps(FRAGMENTING))
    assert keel_memory(packed, "--json") == keel_memory(FRAGMENTING, "--json")
    assert "cut off" in keel_memory(packed[:-30], status=1)


def test_other_archives_are_named(keel_memory):
    assert "a zip archive of 2 files" in keel_memory(zip_of(b"", b""), status=1)
    assert "compressed with zstd" in keel_memory(b"\x28\xb5\x2f\xfd...", status=1)


def test_text_from_the_file_stays_text(keel_memory, tmp_path):
    report = keel_memory(snapshot_of(event("alloc", 1, 9, "<script>\x1b[2J[red]")), "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script>?[2J[red]" in report
    assert "&lt;script&gt;" in page
    assert "<svg" in page
    assert "<script" not in page
    assert "//" not in page


def test_a_gzipped_truncated_history_counts_blocks_from_before_it(keel_memory):
    snapshot = snapshot_of(event("alloc", 1, 30), event("free_completed", 2, 500), event("alloc", 2, 100))
    assert keel_memory(gzip.compress(pickle.dumps(snapshot)), "--json")[0]["peak_requested"] == 530


@pytest.mark.parametrize("wrap", [list, lambda segments: {"segments": segments}])
def test_an_older_format_with_segments_only(keel_memory, wrap):
    blocks = [{"size": 1024, "state": "active_allocated", "history": [{"real_size": 1000, "frames": []}]}]
    blocks.append({"size": 2 * MIB - 1024, "state": "inactive"})
    (device,) = keel_memory(wrap([{"device": 3, "address": 0, "total_size": 2 * MIB, "blocks": blocks}]), "--json")
    assert (device["device"], device["peak_requested"], device["recorded_peak_reserved"]) == (3, 1000, 2 * MIB)


def test_keels_own_snapshot_replays_with_streams_pools_and_deferred_frees(keel_memory, tmp_path):
    torch.keel.empty_cache()
    torch.keel.reset_peak_memory_stats(1)
    torch.keel.memory._record_memory_history(clear_history=True)
    with torch.keel.device(1):
        side = torch.keel.Stream()
        with blocked(side), torch.keel.use_mem_pool(torch.keel.MemPool()):
            for _ in range(3):
                torch.empty(MIB, device="keel").record_stream(side)
        side.synchronize()
        with side:
            torch.empty(MIB, device="keel")
    torch.keel.memory._dump_snapshot(tmp_path / "own")
    torch.keel.memory._record_memory_history(None, clear_history=True)

    device, stats = keel_memory(tmp_path / "own", "--json")[-1], torch.keel.memory_stats(1)
    assert device["device"] == 1
    assert device["peak_requested"] == stats["requested_bytes.all.peak"]
    assert device["recorded_peak_reserved"] == stats["reserved_bytes.all.peak"]
    assert "3 deferred frees" in keel_memory(tmp_path / "own")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_class_is_ever_unpickled(keel_memory, tmp_path):
    assert "nothing in it was run" in keel_memory({"segments": Trap(str(tmp_path / "trap"))}, status=1)
    assert not (tmp_path / "trap").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (pickle.dumps(FRAGMENTING)[:-20], "cut off"),
        (gzip.compress(pickle.dumps(FRAGMENTING), mtime=0)[:-20], "cut off"),
        (b'{"traceEvents": []}', "it is JSON"),
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "damaged"),
        ({"weights": [1.0]}, "not a memory snapshot"),
        (snapshot_of(), "its trace is empty"),
        (snapshot_of({"action": "alloc", "size": 1}), "lacks the key 'addr'"),
        (snapshot_of(event("alloc", 1, -5)), "not a whole number"),
        (snapshot_of(event("alloc", 1, 1 << 50)), "more than 1 TiB"),
        ({"segments": [], "device_traces": [[None] * 5000] * 5000}, "more than 20,000,000 events"),
        (Path("/nonexistent/snapshot"), "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_gets_its_cause(keel_memory, content, cause):
    assert cause in keel_memory(content, status=1)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_is_recognised(keel_memory, tmp_path, zipped):
    torch.save({"weight": torch.ones(2)}, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    assert "checkpoint" in keel_memory(tmp_path / "model.pt", status=1)


def test_the_size_limit_applies_after_decompression(keel_memory, monkeypatch):
    monkeypatch.setattr(snapshot_file, "LARGEST_FILE", MIB)
    assert "larger than the limit of 1.00 MiB" in keel_memory(gzip.compress(bytes(2 * MIB)), status=1)


def run_under_ulimit(path, status=0):
    return run(["sh", "-c", 'ulimit -v 400000 && exec "$@"', "sh", KEEL, "memory", path], status=status)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_small_snapshot_needs_few_addresses(tmp_path, pack):
    (tmp_path / "snapshot").write_bytes(pack(pickle.dumps(FRAGMENTING)))
    assert "Device 0" in run_under_ulimit(tmp_path / "snapshot").stdout


@pytest.mark.parametrize(
    "make",
    [lambda: gzip.compress(bytes(MIB)) * 500, lambda: b"\x80\x04(" + b"\x8f" * (4 * MIB) + b"l."],
    ids=["reading", "unpickling"],
)
def test_one_that_needs_more_than_the_limit_says_so(tmp_path, make):
    (tmp_path / "snapshot").write_bytes(make())
    (line,) = run_under_ulimit(tmp_path / "snapshot", status=1).stderr.splitlines()
    assert "`ulimit -v` allows 390.62 MiB" in line


def test_bad_options_are_refused_before_any_work(keel_memory, tmp_path):
    assert "the nearest is 'policy'" in keel_memory(FRAGMENTING, "--conf", "polcy:cuda", status=1)
    assert "would overwrite" in keel_memory(FRAGMENTING, "--html", tmp_path / "snapshot", status=1)


def test_a_damaged_file_never_gives_a_traceback(tmp_path):
    generator, original, statuses = random.Random(0), pickle.dumps(FRAGMENTING), set()
    for _ in range(300):
        data = bytearray(original)
        data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        statuses.add(main(["memory", str(tmp_path / "damaged"), "--conf", "", "--html", str(tmp_path / "page")]))
    assert statuses == {0, 1}


def test_a_field_of_any_wrong_kind_never_gives_a_traceback(tmp_path):
    def containers(value):
        if isinstance(value, dict | list) and value:
            yield value
            for item in value.values() if isinstance(value, dict) else value:
                yield from containers(item)

    odd = [None, True, -1, 0, 1 << 63, 1 << 200, 0.5, math.nan, "", "alloc", "\ud800", b"x", [], [[]], {}, {1: 2}, (1,)]
    generator, statuses = random.Random(0), set()
    for _ in range(400):
        snapshot = pickle.loads(pickle.dumps(FRAGMENTING))
        for parent in generator.sample(list(containers(snapshot)), 2):
            key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            parent[key] = generator.choice(odd)
        (tmp_path / "odd").write_bytes(pickle.dumps(snapshot))
        statuses.add(main(["memory", str(tmp_path / "odd"), "--conf", "", "--html", str(tmp_path / "page")]))
    assert statuses == {0, 1}


@needs_traces
@pytest.mark.parametrize("name", PUBLIC)
def test_public_traces_have_their_known_peaks(keel_memory, name):
    (device,) = keel_memory(TRACES / f"{name}.pickle", "--json", "--conf", "policy:cuda")
    assert (device["peak_requested"], device["recorded_peak_reserved"]) == PUBLIC[name]


@needs_traces
@pytest.mark.parametrize("name", PUBLIC)
def test_the_vendor_policies_predict_every_address(name):
    hits, total = prediction.match(snapshot_file.load(TRACES / f"{name}.pickle"), prediction.conf_of(name))
    assert hits == total > 2000


@needs_traces
def test_compact_wastes_little_on_the_public_traces():
    traces = [read_traces(TRACES / f"{name}.pickle")[0] for name in PUBLIC]
    ratios = [[size / trace.peak_requested for size in _native.run(trace.steps, "")] for trace in traces]
    reserved, smallest = (math.prod(column) ** (1 / len(traces)) for column in zip(*ratios, strict=True))
    assert reserved <= 1.04
    assert smallest <= 1.02
