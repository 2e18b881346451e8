import sys

from launcher import run_code
from support import ROOT, keel_run, run, write

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def test_a_deadlock_that_the_program_never_waits_for_fails_its_exit():
    outputs = run_code(
        "init(); dist.all_reduce(torch.ones(1).keel(), group=[dist.new_group(), None][rank])", 2, statuses=[66, 66]
    )
    assert all("the program never waited for this deadlock" in output for output in outputs)


def test_across_machines_symmetric_memory_is_refused_and_a_death_is_named(two_machines):
    code = """
    init()
    with pytest.raises(RuntimeError, match="rank 0 and rank 2 are on different machines"):
        symm_mem.rendezvous(symm_mem.empty(8, device="keel"), "0")
    dist.barrier()
    if rank == 3:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match=r"ranks? .*3"):
        dist.barrier()
    """
    run_code(code, 4, statuses=[0, 0, 0, -9], **two_machines)


def test_the_example_runs_under_torchrun():
    assert "rank 1 got" in run([sys.executable, *TORCHRUN, ROOT / "examples/distributed.py"], KEEL_SANITIZE="1").stdout


def test_nccl_means_keel_under_cuda(tmp_path):
    code = """
    import os, torch, torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    local = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(local)
    dist.init_process_group("nccl", device_id=torch.device("cuda", local))
    assert dist.is_nccl_available() and dist.get_backend() == "nccl"
    for model in (
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda(), device_ids=[local]),
        fully_shard(torch.nn.Linear(4, 4), mesh=dist.init_device_mesh("cuda", (2,))),
    ):
        model(torch.ones(2, 4, device="cuda")).sum().backward()
    for group in (dist.new_group(), dist.new_group(backend="gloo"), dist.new_group(backend="cpu:gloo,cuda:nccl")):
        total = torch.ones(1).cuda()
        dist.all_reduce(total, group=group)
        assert total == 2
    on_cpu = dist.new_group(backend="gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4), process_group=on_cpu)
    model(torch.ones(4)).sum().backward()
    dist.monitored_barrier(on_cpu)
    dist.barrier(device_ids=[local])
    dist.destroy_process_group()
    """
    keel_run("--gpu", "a100", "--devices", "2", "--sanitize", *TORCHRUN, write(tmp_path / "train.py", code))
