import json

import pytest
import torch
from support import blocked
from torch.profiler import ProfilerActivity, profile

BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


def trace_of(profiler, tmp_path):
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_each_stream_is_a_lane_of_work_tied_to_its_operators(tmp_path):
    x, host, side = torch.ones(256, 256, device="keel"), torch.ones(1024, pin_memory=True), torch.keel.Stream()
    with profile(activities=BOTH) as profiler:
        with blocked():
            x @ x
            with side:
                host.to("keel", non_blocking=True)
            side.synchronize()
        torch.keel.synchronize()
    events = trace_of(profiler, tmp_path)
    (kernel,), (copy,) = ([event for event in events if event.get("cat") == kind] for kind in ("kernel", "gpu_memcpy"))
    (mm,) = (event for event in events if event.get("name") == "aten::mm")
    assert (kernel["name"], kernel["tid"]) == ("keel(aten::mm)", 0)
    assert (copy["name"], copy["tid"], copy["args"]["bytes"]) == ("Memcpy HtoD", side.stream_id, 4096)
    assert kernel["args"]["External id"] == mm["args"]["External id"]
    assert mm["ts"] + mm["dur"] < copy["ts"] < kernel["ts"], "the times are the launches', not the device's"
    assert any(event.get("args", {}).get("name", "").startswith(f"stream {side.stream_id}") for event in events)


def test_tables_have_device_time_and_memory():
    model, x = torch.nn.Linear(256, 256).keel(), torch.ones(256, 256, device="keel")
    with profile(activities=BOTH, profile_memory=True) as profiler:
        model(x).sum().backward()
    rows = {row.key: row for row in profiler.key_averages()}
    assert rows["aten::addmm"].self_device_time_total == pytest.approx(rows["keel(aten::addmm)"].device_time_total)
    assert rows["aten::mm"].self_device_time_total > 0  # On autograd's thread.
    assert rows["aten::addmm"].device_memory_usage == x.nbytes
    assert "Self KEEL" in profiler.key_averages().table()


def test_a_schedule_and_a_graphs_replay(tmp_path):
    x, graph, counts = torch.ones(8, device="keel"), torch.keel.Graph(), []
    with torch.keel.graph(graph):
        x.neg_()

    def count(profiler):
        counts.append(sum(event.get("cat") == "kernel" for event in trace_of(profiler, tmp_path)))

    steps = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(activities=BOTH, schedule=steps, on_trace_ready=count) as profiler:
        for _ in range(8):
            graph.replay()
            torch.keel.synchronize()
            profiler.step()
    assert counts == [2, 2]


def test_a_profile_of_the_cpu_alone_has_no_lanes(tmp_path):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        torch.ones(8, device="keel").neg()
    assert not [event for event in trace_of(profiler, tmp_path) if event.get("cat") == "kernel"]
