"""What a toy observer sees. src/python/command_log.cpp is all of it."""

import contextlib

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from support import blocked, waits

from torch_keel import _C


@contextlib.contextmanager
def commands():
    """Gives a list that gets each command's kind at the end of the block. One that only Keel does has a star."""
    seen = []
    _C.start_command_log()
    try:
        yield seen
    finally:
        seen.extend(kind + "*" * is_keel_only for kind, is_keel_only in _C.stop_command_log())


@pytest.fixture
def group():
    dist.init_process_group("cpu:gloo,cuda:nccl", store=dist.HashStore(), rank=0, world_size=1)
    yield dist.group.WORLD
    dist.destroy_process_group()


def test_it_sees_every_kind_of_command(group):
    with commands() as seen:
        x, side = torch.zeros(4, device="cuda"), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=side):
            x.neg_()
        x.record_stream(side)
        torch.cuda._sleep(1)
        dist.all_reduce(x.neg())
        dist.all_reduce(x.cpu())
        handle = symm_mem.rendezvous(symm_mem.empty(4, device="cuda"), group)
        assert handle.signal_pad_ptrs_dev
    assert _C.take_limits()
    assert set(seen) == {
        *("launch", "copy", "fill", "collective", "delay", "record", "wait", "host_wait", "allocate", "free"),
        *("uninitialize", "record_stream", "empty_cache", "capture", "rendezvous", "host_collective", "expose_signals"),
    }


def test_an_operator_is_its_allocation_and_its_launch():
    x = torch.ones(4, device="cuda")
    with commands() as seen:
        x + x
    assert seen == ["allocate", "launch", "free"]


def test_a_wait_that_a_gpu_would_not_make_is_marked():
    x = torch.eye(4, device="cuda").to_sparse()
    with commands() as seen:
        x * 2
    assert "host_wait*" in seen
    assert "host_wait" not in seen


def test_a_small_upload_from_pageable_memory_does_not_wait():
    source = torch.arange(4.0)
    with blocked(), waits() as waited:
        uploaded = source.to("cuda", non_blocking=True)
        source.zero_()
    assert not waited
    assert uploaded.tolist() == [0, 1, 2, 3]


def test_a_replay_keeps_its_branches_off_the_streams_of_its_capture():
    x, side, graph = torch.ones(2, 4, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        x[0].neg_()
        with torch.cuda.stream(side):
            x[1].mul_(2)
        torch.cuda.current_stream().wait_stream(side)
        x.mul_(3)
    with torch.profiler.profile() as profile:
        with blocked(side):
            graph.replay()
            assert x.sum(1).tolist() == [-12, 24]
        torch.cuda.synchronize()
    lanes = {event.name: event.device_resource_id for event in reversed(profile.events()) if "keel(" in event.name}
    assert lanes["keel(aten::neg_)"] != lanes["keel(aten::mul_)"]
