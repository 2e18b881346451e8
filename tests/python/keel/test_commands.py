"""``keel run`` with any command."""

import importlib.metadata
import json
import select
import signal
import subprocess

import pytest
from support import KEEL, keel_run, run, write

RACE = """
import torch
x = torch.ones(8, device="cuda")
with torch.cuda.stream(torch.cuda.Stream()):
    x.neg()
"""


def executable(path, text):
    path.write_bytes(text)
    path.chmod(0o755)
    return path


def test_the_version():
    assert run([KEEL, "--version"]).stdout == f"keel {importlib.metadata.version('torch-keel')}\n"


@pytest.mark.parametrize(
    "command", [["./show.sh"], ["--", "./show.sh"], ["show.sh"], ["sh", "show.sh"], ["./plain.sh"], ["tool"]], ids=str
)
def test_a_command_gets_its_arguments_and_input_and_gives_its_status(tmp_path, command):
    body = b'read line; printf "%s|" "$@" "$line" "$KEEL_GPU"; exit 7\n'
    (tmp_path / "bin").mkdir()
    (tmp_path / "tool").mkdir()
    for name, start in (("show.sh", b"#!/bin/sh\n"), ("bin/tool", b"#!/bin/sh\n"), ("plain.sh", b"")):
        executable(tmp_path / name, start + body)
    path = f"{tmp_path}/bin:/usr/bin:/bin"
    result = keel_run(
        "--gpu", "t4", *command, "--gpu", "$a b", "--", cwd=tmp_path, stdin="typed\n", status=7, PATH=path
    )
    assert (result.stdout, result.stderr) == ("--gpu|$a b|--|typed|t4|", "")


def test_python_is_keels_own_in_an_environment_that_is_not_activated():
    code = "import torch; print(torch.cuda.mem_get_info()[1] >> 30)"
    result = keel_run("--cuda", "--memory", "8Gi", "python", "-c", code, PATH="/usr/bin:/bin")
    assert (result.stdout, result.stderr) == ("8\n", "")


def test_a_race_fails_a_shell_script_that_ignores_it_even_in_an_inner_run(tmp_path):
    write(tmp_path / "race.py", RACE)
    executable(tmp_path / "ci.sh", b"#!/bin/sh\nkeel run race.py 2>/dev/null\necho went on\n")
    options = ["--cuda", "--sanitize", "--report", "report.json"]
    result = keel_run(*options, "./ci.sh", cwd=tmp_path, status=66, GITHUB_ACTIONS="true")
    assert result.stdout == "went on\n"
    assert result.stderr.count("\n::error ") == result.stderr.count("\nkeel: stream race") == 1
    assert len(json.loads((tmp_path / "report.json").read_text())["reports"]) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_signal_ends_the_command_and_keel_alike(number):
    with subprocess.Popen([KEEL, "run", "sh", "-c", "echo up; exec sleep 100"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(number)
        assert process.wait() == -number
        assert select.select([process.stdout], [], [], 30)[0]  # The pipe closes when its last writer ends.
        assert process.stdout.read() == b""


def test_a_command_does_not_inherit_pythons_ignored_signals():
    assert keel_run("sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE).stderr == ""


@pytest.mark.parametrize("start", [[], ["python"]], ids=["script", "command"])
@pytest.mark.parametrize(("code", "status"), [("pass", 0), ("raise KeyError", 1), ("def (", 1)])
def test_disuse_is_mentioned_only_without_a_crash(tmp_path, start, code, status):
    result = keel_run("--cuda", *start, write(tmp_path / "it.py", code), status=status)
    assert result.stderr.count("never used the device") == (status == 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["book.ipynb"], "'book.ipynb' is a notebook. Put `%load_ext keel` in its first cell"),
        (["python3", "book.ipynb"], "'book.ipynb' is a notebook"),
        (["torchrnu"], "there is no script or command 'torchrnu'"),
        (["python train.py"], "separate arguments"),
        (["-m", "absent.part"], "there is no module 'absent.part'"),
        (["."], "'.' is a folder"),
        (["./locked.sh"], "run `chmod +x ./locked.sh`"),
        (["./windows.sh"], "Windows line endings"),
        (["--memory", "lots", "true"], "--memory 'lots' is not valid"),
        (["--devices", "two", "true"], "--devices 'two' is not valid"),
        (["--gpu", "h1000", "true"], "--gpu: there is no GPU model 'h1000'"),
        (["--dry-run", "--ranks", "8", "torchrun", "a.py"], "--ranks takes the place of torchrun"),
    ],
)
def test_an_error_names_what_was_typed(tmp_path, arguments, message):
    write(tmp_path / "book.ipynb", '{"cells": []}')
    write(tmp_path / "locked.sh", "#!/bin/sh\n")
    executable(tmp_path / "windows.sh", b"#!/bin/sh\r\ntrue\r\n")
    error = keel_run(*arguments, cwd=tmp_path, status=1).stderr
    assert message in error
    assert "KEEL_" not in error


def test_a_missing_interpreter_is_named(tmp_path):
    script = executable(tmp_path / "it.sh", b"#!/absent/shell\n")
    assert "its interpreter was not found" in keel_run(script, status=126).stderr


@pytest.mark.parametrize(("ending", "status"), [("", 66), ("with contextlib.suppress(RuntimeError): x.cpu()", 0)])
def test_a_deadlock_fails_a_shell_script_unless_the_program_was_told(tmp_path, ending, status):
    code = f"""
        import contextlib, os, torch
        import torch.distributed as dist
        rank = int(os.fork() == 0)
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", init_method="file://{tmp_path}/store", rank=rank, world_size=2)
        x = torch.ones(8, device="cuda")
        for sender in (0, 1):
            dist.send(x, 1 - rank) if rank == sender else dist.recv(x, 1 - rank)
        dist.recv(x, 1 - rank)
        {ending}
        """
    write(tmp_path / "it.py", code)
    executable(tmp_path / "ci.sh", b"#!/bin/sh\npython it.py | cat\necho went on\n")
    assert keel_run("--gpu=h100", "--devices=2", "./ci.sh", cwd=tmp_path, status=status).stdout == "went on\n"
