"""``keel run`` with a Python program."""

import signal
import subprocess

import pytest
from support import KEEL, keel_run, run_python, write

RACE = """
import torch

def race():
    x = torch.ones(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.neg()
"""


def test_without_cuda_nothing_of_pytorch_is_patched():
    run_python(
        """
        import torch
        owners = torch.cuda, torch.cuda.memory, torch.device, torch.Tensor, torch.amp, torch.amp.autocast
        before = [dict(vars(owner)) for owner in owners]
        import torch_keel
        assert all(vars(owner)[name] is value for owner, old in zip(owners, before) for name, value in old.items())
        assert torch.device("cuda").type == "cuda" != torch.device("keel").type
        """,
        prelude="",
    )


@pytest.mark.parametrize("program", [["show.py"], ["-m", "show"]])
def test_it_passes_on_arguments_input_and_the_exit_status(tmp_path, program):
    write(tmp_path / "show.py", "import sys; print(__name__, sys.argv[1:], input()); sys.exit(7)")
    arguments = ["--cuda", "-m", "--", "a b", "-h"]
    result = keel_run(*program, *arguments, cwd=tmp_path, stdin="typed\n", status=7)
    assert result.stdout == f"__main__ {arguments} typed\n"
    assert "never used the device" in result.stderr


def test_signals_reach_the_program(tmp_path):
    script = write(tmp_path / "wait.py", "import time; print(flush=True); time.sleep(100)")
    with subprocess.Popen([KEEL, "run", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["missing.py"], "there is no script 'missing.py'"),
        (["--memory", "lots", __file__], "'lots' is not valid"),
        (["--devices", "0", __file__], "'0' is not valid"),
    ],
)
def test_bad_arguments_are_refused_before_the_program_starts(arguments, message):
    assert message in keel_run(*arguments, status=1).stderr


def test_the_programs_own_sitecustomize_and_variables_still_count(tmp_path):
    write(tmp_path / "sitecustomize.py", "print('mine')")
    script = write(
        tmp_path / "script.py",
        """
        import os
        os.environ["KEEL_DEVICES"] = "3"
        import torch
        print(torch.ones(1, device="keel:2").device)
        """,
    )
    result = keel_run(script, PYTHONPATH=str(tmp_path))
    assert result.stdout.split()[-2:] == ["mine", "keel:2"]
    assert "never used" not in result.stderr


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_childs_settings_and_race_belong_to_the_run(tmp_path, method):
    ending = f"""
def child():
    print(torch.cuda.device_count(), torch.cuda.mem_get_info()[1] >> 20, flush=True)
    race()

if __name__ == "__main__":
    process = torch.multiprocessing.get_context({method!r}).Process(target=child)
    process.start()
    process.join()
"""
    script = write(tmp_path / "parent.py", RACE + ending)
    result = keel_run("--cuda", "--sanitize", "--devices=3", "--memory", "64MiB", script, status=66)
    assert result.stdout == "3 64\n"
    assert "in 1 child process" in result.stderr
    assert "never used" not in result.stderr


def test_torchrun_gives_each_rank_a_device(tmp_path):
    code = "import os, torch; print(torch.ones(1).cuda(int(os.environ['LOCAL_RANK'])).device, flush=True, end=' ')"
    torchrun = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    result = keel_run("--cuda", *torchrun, write(tmp_path / "rank.py", code))
    assert sorted(result.stdout.split()) == ["cuda:0", "cuda:1"]
