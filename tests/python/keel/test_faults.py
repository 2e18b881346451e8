"""Errors, interrupts, threads, forks and exit."""

import threading
import weakref

import numpy as np
import pytest
import torch
from support import run_forked, run_python


def poll(pollable):
    while not pollable.query():
        pass


SYNCHRONISATIONS = {
    "stream query": lambda x: poll(torch.keel.current_stream()),
    "event query": lambda x: poll(torch.keel.current_stream().record_event()),
    "device": lambda x: torch.keel.synchronize(),
    "stream": lambda x: torch.accelerator.current_stream().synchronize(),
    "event": lambda x: torch.keel.current_stream().record_event().synchronize(),
    "item": lambda x: x[0].item(),
    "copy": lambda x: x.cpu(),
    "nonzero": lambda x: x.nonzero(),
}


@pytest.mark.parametrize("synchronize", SYNCHRONISATIONS.values(), ids=SYNCHRONISATIONS)
def test_a_kernels_error_names_it_at_the_next_synchronisation_and_the_device_goes_on(synchronize):
    x, bad = torch.ones(3, device="keel"), torch.tensor([7], device="keel")
    failed = x[bad]
    x.add_(1)
    with pytest.raises(IndexError, match=r"(?s)index 7 is out of bounds.*aten::index failed"):
        synchronize(x)
    assert x.tolist() == [2, 2, 2]
    assert failed.item() == 0
    assert x[bad - 5].item() == 2


def test_a_first_run_reports_an_error_in_the_values_as_later_runs_do():
    table, bad = torch.ones(3, 17, device="keel"), torch.tensor([5], device="keel")
    for _ in range(2):
        failed = torch.nn.functional.embedding(bad, table)
        with pytest.raises(IndexError, match=r"(?s)out of range.*aten::index_select"):
            failed.cpu()
        torch.nn.functional.embedding(bad - 5, table)


def test_launch_blocking_raises_at_the_call():
    run_forked(
        """
        import pytest
        x, bad = torch.ones(3, device="keel"), torch.tensor([7], device="keel")
        with pytest.raises(IndexError, match="aten::index"):
            x[bad]
        assert x.sum().item() == 3
        """,
        KEEL_LAUNCH_BLOCKING="1",
    )


def test_a_workers_warning_arrives_at_the_next_synchronisation():
    # PyTorch gives this warning once in a process, and on a plan hit only the worker can.
    run_forked(
        """
        import pytest, warnings
        z, real = torch.ones(3, dtype=torch.complex64, device="keel"), torch.empty(3, device="keel")
        with warnings.catch_warnings(record=True):
            real.copy_(z).cpu()
        torch.set_warn_always(True)
        real.copy_(z)
        with pytest.warns(UserWarning, match="discards the imaginary part"):
            real.cpu()
        """
    )


@pytest.mark.parametrize(
    "wait",
    ["torch.keel.synchronize()", "x.item()", "x.cpu()", "x.nonzero()", "torch.keel.empty_cache()", "while True: x + 1"],
)
def test_ctrl_c_interrupts_a_wait_and_the_device_goes_on(wait):
    run_forked(
        f"""
        import signal, threading
        x = torch.ones(1, device="keel")
        gate = torch_keel._C.Gate()
        gate.hold(0, 0, 300)
        x.add_(1)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            {wait}
        except KeyboardInterrupt:
            assert not torch.keel.current_stream().query()
            gate.open()
            assert x.item() == 2
        else:
            raise AssertionError("the wait ended")
        """
    )


BUSY_EXIT = """
x = torch.randn(300, 300, device="keel", requires_grad=True)
pinned = torch.ones(1000).pin_memory()
for stream in (torch.keel.Stream(), torch.keel.current_stream()):
    with stream:
        for _ in range(20):
            y = torch.nn.functional.conv1d(x @ x, x[..., None]) + pinned.to("keel", non_blocking=True)[0]
        y.sum().backward()
        torch.keel.sleep(3600)
        event = stream.record_event()
graph = torch.keel.Graph()
with torch.keel.Stream():
    graph.capture_begin()
    z = x + 1
    graph.capture_end()
graph.replay()
"""


def test_exit_with_work_queued_and_tensors_alive_is_clean(request):
    # Forking before the device is used spares each run the import.
    runs = 200 if request.config.getoption("--every-sample") else 4
    run_python(
        f"""
        import os
        for _ in range({runs}):
            if os.fork() == 0:
                exec({BUSY_EXIT!r})
                break
            assert os.wait()[1] == 0
        """
    )


def test_exit_keeps_its_status_and_late_handlers_can_use_the_device():
    result = run_python(
        "raise SystemExit(3)",
        prelude="import atexit, torch\n"
        "atexit.register(lambda: print(torch.ones(2, device='keel').sum().item()))\n"
        "import torch_keel\n",
        status=3,
    )
    assert result.stdout == "2.0\n"


def test_a_forked_child_may_free_inherited_tensors_and_is_told_why_it_cannot_use_them():
    run_forked(
        """
        import os, pytest
        x, pinned = torch.ones(1000, device="keel"), torch.ones(10).pin_memory()
        side, event = torch.keel.Stream(), torch.keel.current_stream().record_event()
        x.record_stream(side)
        pinned.to("keel", non_blocking=True)
        torch.keel.sleep(0.2)
        if os.fork() == 0:
            uses = (lambda: x + 1, x.cpu, x[0].item, lambda: x.new_empty(1), lambda: repr(x), torch.keel.synchronize,
                    side.synchronize, event.query, torch.keel.empty_cache, torch.keel.memory_stats,
                    torch.ones(1).pin_memory)
            for use in uses:
                with pytest.raises(RuntimeError, match="forked subprocess.*'spawn'"):
                    use()
            torch.manual_seed(0)
            assert pinned.is_pinned() and pinned.sum() == 10 and not torch.keel.is_initialized()
            del x, pinned, event, uses, use
            raise SystemExit(0)
        assert os.wait()[1] == 0 and x.sum().item() == 1000
        """
    )


def test_eight_threads_may_launch_on_one_stream():
    total = torch.zeros(8, device="keel")
    index = torch.zeros(8, dtype=torch.long, device="keel")

    def work(thread):
        for step in range(200):
            ones = torch.ones(thread + 1 + step % 3, device="keel")
            total.add_(ones.flip(0)[0])
            total.put_(index[: thread + 1], ones[: thread + 1], accumulate=True)

    threads = [threading.Thread(target=work, args=(thread,)) for thread in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.tolist() == [1600 + 200 * 36] + [1600] * 7


def test_dropping_a_numpy_backed_tensor_with_a_copy_pending_does_not_deadlock():
    array = np.ones(1000, dtype=np.float32)
    alive = weakref.ref(array)
    torch.keel.sleep(0.02)
    x = torch.from_numpy(array).to("keel", non_blocking=True) * torch.from_numpy(array)[0]
    del array
    assert alive() is None
    assert x.sum().item() == 1000


def test_ctrl_c_interrupts_a_wait_inside_backward_once():
    run_forked(
        """
        import os, signal, threading, time, pytest
        x = torch.ones(3, device="keel", requires_grad=True)
        y = x * 2
        y.register_hook(lambda gradient: gradient + gradient.sum().item())
        gate = torch_keel._C.Gate()
        gate.hold(0, 0, 300)
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            y.sum().backward()
        assert not torch.keel.current_stream().query()
        gate.open()
        (x * 3).sum().backward()
        assert x.grad.tolist() == [3] * 3
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        """
    )


@pytest.mark.parametrize("settings", ["", "policy:cuda,expandable_segments:True", "policy:cuda"])
def test_a_limit_on_addresses_leaves_room_and_is_named_when_it_is_reached(settings):
    run_python(
        """
        import pytest
        x = torch.ones(1 << 20, device="keel") + torch.ones(1 << 20).pin_memory().keel(non_blocking=True)
        assert x.sum().item() == 2 << 20
        with pytest.raises(torch.OutOfMemoryError, match="`ulimit -v` limits to 12.00 GiB"):
            torch.empty(12 << 30, dtype=torch.uint8, device="keel")
        """,
        prelude="import resource\nresource.setrlimit(resource.RLIMIT_AS, (12 << 30,) * 2)\nimport torch, torch_keel\n",
        KEEL_ALLOC_CONF=settings,
        KEEL_MEMORY="64GiB",
    )


@pytest.mark.parametrize("settings", ["", "policy:cuda"])
def test_many_small_pinned_tensors_take_few_mappings(settings):
    run_forked(
        """
        x = torch.ones(1, device="keel")
        kept = [x.to("cpu", non_blocking=True) for _ in range(20_000)]
        assert len(open("/proc/self/maps").readlines()) < 20_000
        torch.keel.synchronize()
        assert sum(kept) == 20_000
        """,
        KEEL_ALLOC_CONF=settings,
        KEEL_SANITIZE="1",
    )
