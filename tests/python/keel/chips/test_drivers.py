"""The conformance program, and the drivers other than the host's."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from launcher import run_code
from support import KEEL, ROOT, run, run_forked, run_python, slow

from keel._package import native_folder

CHIPS = ["example", "cuda", "cuda-old", "ascend", "ascend-old"]


def check_driver(environment, status):
    return run([KEEL, "check-driver", environment["KEEL_DRIVER"]], status=status, **environment).stdout


def with_fault(stand_ins, fault):
    on_example = fault == "claims addressable"
    base = stand_ins / "example_driver/libexample.so" if on_example else native_folder() / "libkeel_driver_host.so"
    return {"KEEL_DRIVER": str(stand_ins / "other/faulty.so"), "BASE": str(base), "FAULT": fault}


@pytest.mark.parametrize("chip", ["host", *CHIPS], indirect=True)
def test_it_keeps_its_promises(chip):
    output = check_driver(chip, status=0)
    assert output.count("\nok ") >= 23
    if chip["KEEL_DRIVER"] in ("host", "ascend") and not chip["LD_LIBRARY_PATH"].endswith("old"):
        # An addressable driver has no use for native streams or upload_rows.
        assert output.count("skipped") == (2 if chip["KEEL_DRIVER"] == "host" else 1)


@pytest.mark.parametrize(
    ("fault", "promise"),
    [
        ("misaligned", "allocations are aligned"),
        ("wrong status", "too large an allocation"),
        ("leaks", "freed memory can be allocated again"),
        ("always idle", "stream_query tells"),
        ("ignores events", "stream_wait_event holds the stream"),
        ("done is backwards", "an event stands for the work"),
        ("seconds", "event_elapsed gives milliseconds"),
        ("borrows payloads", "stream_call copies its payload"),
        ("copies early", "copy_async touches memory only when"),
        ("drops odd bytes", "copies move exactly their bytes"),
        ("fills gaps", "upload_rows writes its rows"),
        ("ignores ranks", "put and get reach another rank"),
        ("no reason", "a failure leaves its reason"),
        ("claims addressable", "with KEEL_HOST_ADDRESSABLE.*\n.*crashed"),
        ("missing function", "the table is complete.*\n.*event_record"),
        ("major version", "the table is complete.*\n.*major version 9"),
        ("exits", "the table is complete.*\n.*ended the process with status 0"),
    ],
)
def test_the_broken_promise_is_named(stand_ins, fault, promise):
    output = check_driver(with_fault(stand_ins, fault), status=1)
    assert re.search(f"BROKEN +{promise}", output), output
    assert output.count("BROKEN") <= 6, output


def test_an_unknown_driver_is_refused():
    assert "expected ascend, cuda, host, or the path" in run([KEEL, "check-driver", "tpu"], status=2).stderr


@pytest.mark.parametrize(("length", "segments", "pinned"), [("shorter", 1, 16384), ("longer", 0, 2 << 20)])
def test_a_table_of_another_length_loads(stand_ins, length, segments, pinned):
    code = f"""
    x = torch.ones(3000).pin_memory().to("keel", non_blocking=True)
    assert (x @ x).item() == 3000
    assert torch.keel.memory_stats()["segment.all.current"] == {segments}
    assert torch.keel.host_memory_stats()["allocated_bytes.current"] == {pinned}
    """
    run_forked(code, **with_fault(stand_ins, length))


def test_another_major_version_is_refused_at_import(stand_ins):
    assert "major version 9" in run_forked("", status=1, **with_fault(stand_ins, "major version")).stderr


@pytest.mark.parametrize(("driver", "file"), [("cuda", "libcuda.so.1"), ("ascend", "libacl_rt.so")])
def test_a_missing_library_symbol_or_device_is_named(stand_ins, tmp_path, driver, file):
    def error(folder, **variables):
        return check_driver({"KEEL_DRIVER": driver, "LD_LIBRARY_PATH": str(folder), **variables}, status=1)

    assert "finds no device" in error(stand_ins / "new", STANDIN_DEVICES="0")
    if file not in run(["/sbin/ldconfig", "-p"]).stdout:
        assert f"cannot load {file}" in error(tmp_path)
        assert f"cannot load {file}" in run_python("", status=1, KEEL_DRIVER=driver, LD_LIBRARY_PATH="").stderr
    shutil.copy(stand_ins / "libchip.so", tmp_path / file)
    assert f"{file} lacks the function" in error(tmp_path)


@pytest.mark.parametrize("chip", ["cuda", slow("cuda-old"), slow("ascend"), "ascend-old"], indirect=True)
def test_a_staged_view_goes_back_in_few_copies(chip, stand_ins):
    code = f"""
    import ctypes
    copies = ctypes.CDLL({str(stand_ins / "libchip.so")!r}).standin_copies
    x = torch.zeros(129, 128, 128, 2, dtype=torch.uint8, device="keel")
    x[..., 1] += 1
    assert x.cpu().view(-1, 2).sum(0).tolist() == [0, x.numel() // 2]
    assert copies() < 20
    """
    run_python(code, **chip)


def skip_with_the_real_nvshmem(chip):
    if chip["KEEL_DRIVER"] == "cuda" and "libnvshmem_host" in Path("/proc/self/maps").read_text():
        pytest.skip("this PyTorch loads the real NVSHMEM, which the driver would get in place of the stand-in")


@pytest.mark.parametrize("chip", ["cuda", "ascend"], indirect=True)
def test_ranks_use_the_vendors_shmem_and_stage_their_collectives(chip, stand_ins):
    skip_with_the_real_nvshmem(chip)
    code = """
    init()
    tensor = symm_mem.empty(2, 4, device="keel").fill_(rank + 1)
    handle = symm_mem.rendezvous(tensor, "0")
    handle.barrier()
    torch.ops.symm_mem.nvshmem_put(tensor[rank], 1 - rank)
    handle.put_signal(1 - rank)
    handle.wait_signal(1 - rank)
    assert tensor[:, 0].tolist() == [1, 2]
    assert torch.ops.symm_mem.one_shot_all_reduce(tensor, "sum", "0")[:, 0].tolist() == [2, 4]
    dist.all_reduce(tensor[:, 1])
    assert tensor[1].tolist() == [2, 4, 2, 2]
    import ctypes
    ctypes.CDLL(os.environ["CHIP"]).standin_lose_device()
    with pytest.raises(RuntimeError, match="gave error"):
        torch.ops.symm_mem.nvshmem_put(tensor, 1 - rank)
    os._exit(0)
    """
    run_code(code, 2, CHIP=str(stand_ins / "libchip.so"), NPU_SHMEM_SYMMETRIC_SIZE="16 GB", **chip)


@pytest.mark.parametrize("chip", ["cuda", "ascend"], indirect=True)
def test_ranks_may_send_to_each_other_though_all_callbacks_share_a_thread(chip):
    code = """
    init()
    for size in (4, 1 << 20):
        for order in (1, -1):
            mine, theirs = torch.full((size,), rank + 1.0, device="keel"), torch.zeros(size, device="keel")
            both = [dist.P2POp(dist.irecv, theirs, 1 - rank), dist.P2POp(dist.isend, mine, 1 - rank)]
            for work in dist.batch_isend_irecv(both[::order]):
                work.wait()
            assert theirs.eq(2 - rank).all()
    """
    run_code(code, 2, **chip)


@pytest.mark.parametrize("chip", ["cuda"], indirect=True)
def test_over_a_network_the_local_side_must_be_symmetric(chip):
    skip_with_the_real_nvshmem(chip)
    code = """
    init()
    tensor = symm_mem.empty(16, device="keel").fill_(rank)
    handle = symm_mem.rendezvous(tensor, "0")
    with pytest.raises(RuntimeError, match="must be symmetric too"):
        torch.ops.symm_mem.nvshmem_get_out(torch.empty(16, device="keel"), handle.boxed(), 0, 16, 1 - rank)
    torch.ops.symm_mem.nvshmem_get(tensor, 1 - rank)
    torch.keel.synchronize()
    """
    run_code(code, 2, STANDIN_NETWORK="1", **chip)


def test_ascends_symmetric_memory_is_for_one_machine():
    entry = ctypes.CDLL(native_folder() / "libkeel_driver_ascend.so").keel_driver
    entry.restype = ctypes.POINTER(ctypes.c_uint64)
    capabilities, across_machines = entry()[3], 2
    assert not capabilities & across_machines


@pytest.mark.parametrize("chip", ["ascend"], indirect=True)
def test_what_ascend_lacks_is_named(chip, stand_ins):
    assert "copy through the CPU" in check_driver(chip | {"STANDIN_NO_PEERS": "1"}, status=1)
    folders = f"{stand_ins / 'older'}:{chip['LD_LIBRARY_PATH']}"
    assert "1.5.0 or later" in check_driver(chip | {"LD_LIBRARY_PATH": folders}, status=1)


@pytest.mark.parametrize("chip", ["cuda"], indirect=True)
def test_other_cuda_code_keeps_its_context(chip):
    code = """
    import ctypes
    cuda, ours, current = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ours), 1)
    cuda.cuCtxSetCurrent(ours)
    assert torch.ones(3, device="keel").sum().item() == 3
    cuda.cuCtxGetCurrent(ctypes.byref(current))
    assert current.value == ours.value
    """
    run_python(code, **chip)


def test_the_example_driver_is_short():
    assert len((ROOT / "examples/driver/example.c").read_text().splitlines()) <= 300


def test_cudas_declarations_match_the_toolkits():
    nvcc = shutil.which("nvcc")
    folders = [Path("/usr/local/cuda/include"), *([Path(nvcc).resolve().parents[1] / "include"] if nvcc else [])]
    found = [folder for folder in folders if (folder / "cuda.h").exists()]
    if not found:
        pytest.skip("there is no CUDA toolkit")
    includes = [f"-I{folder}" for folder in (found[0], ROOT / "include", ROOT / "src")]
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", *includes, ROOT / "tests/standins/cuda_abi.cpp"], check=True)
