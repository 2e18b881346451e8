import torch
from support import blocked, run_forked, run_python

MIB = 1 << 20


def test_statistics_follow_a_tensors_life():
    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_allocated()
    x = torch.empty(1000, dtype=torch.uint8, device="keel")
    assert torch.keel.memory_allocated() == torch.accelerator.memory_allocated() == before + 1024
    del x
    assert torch.keel.memory_allocated() == before
    assert torch.keel.max_memory_allocated() == before + 1024


def test_statistics_have_pytorchs_keys():
    stats = torch.keel.memory_stats()
    assert set(torch.accelerator.memory_stats()) <= set(stats)
    assert {"requested_bytes.small_pool.peak", "num_device_alloc", "num_sync_all_streams"} <= set(stats)
    assert list(stats) == sorted(stats)


def test_emptying_the_cache_gives_memory_back_and_keeps_values():
    kept = torch.arange(10, device="keel")
    torch.ones(64 * MIB, dtype=torch.uint8, device="keel")
    reserved, free = torch.keel.memory_reserved(), torch.keel.mem_get_info()[0]
    torch.keel.empty_cache()
    assert reserved - torch.keel.memory_reserved() == torch.keel.mem_get_info()[0] - free >= 62 * MIB
    assert kept.tolist() == list(range(10))


def test_record_stream_keeps_a_block_until_the_other_stream_is_done():
    side = torch.keel.Stream()
    x = torch.ones(MIB, device="keel")
    side.wait_stream(torch.keel.current_stream())
    with blocked(side):
        with torch.keel.stream(side):
            total = x.sum()
        x[5:].record_stream(side)
        address = x.data_ptr()
        del x
        assert torch.zeros(MIB, device="keel").data_ptr() != address
        torch.keel.current_stream().synchronize()
    side.synchronize()
    assert total.item() == MIB


def test_running_out_of_memory_is_an_error_that_the_process_survives():
    run_forked(
        """
        import pytest
        kept = torch.ones(40 << 20, dtype=torch.uint8, device="keel")
        for attempt in (lambda: kept + 1, lambda: kept.flip(0), lambda: kept.resize_(1 << 40)):
            with pytest.raises(torch.OutOfMemoryError, match="Keel out of memory. Tried to allocate"):
                attempt()
        assert torch.keel.memory_stats()["num_ooms"] == 3 and kept.shape == (40 << 20,) and kept[-1].item() == 1
        del kept
        assert torch.ones(60 << 20, dtype=torch.uint8, device="keel")[-1].item() == 1
        """,
        KEEL_MEMORY="64MiB",
    )


def test_process_memory_is_flat_under_ever_new_shapes():
    run_python(
        """
        def resident():
            torch.keel.synchronize()
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        base = torch.ones(1, device="keel")
        def launch(shapes):
            for index in shapes:
                base.as_strided((1, 1), (index, 1)).neg()

        launch(range(50_000))
        before = resident()
        launch(range(50_000, 200_000))
        assert resident() - before < 16 << 20, resident() - before
        """
    )
