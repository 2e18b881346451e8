"""What a dry run can reach and change, on machines that allow more or less."""

import contextlib
import http.server
import json
import select
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from support import KEEL, slow, write

# The cases of false verdicts are slow, since test_verdicts.py checks the same through a fork.
CASES = [
    case if case.name.startswith("dry_") else slow(case)
    for case in sorted(Path(__file__).with_name("harm").glob("*.sh"))
]
EACH_KIND = ["root", "user", "user,no-namespaces"]


def python(machine, code, *flags, arguments=(), **environment):
    """Runs it dry, and gives what it prints and the answer."""
    write(machine.work / "program.py", code)
    machine.hand_over()
    result = machine.dry_run(*flags, "program.py", *map(str, arguments), **environment)
    assert "keel: unknown: the program never used the device" in result.stderr, result.stderr
    return result.stdout, result.stderr


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
@pytest.mark.parametrize(
    "machine", ["root", *map(slow, ("user", "no-namespaces", "user,no-namespaces"))], indirect=True
)
def test_a_case_of_harm(machine, case):
    for line in case.read_text().splitlines():
        for package in line.split()[2:] if line.startswith("# needs:") else ():
            pytest.importorskip(package)
    machine.hand_over()
    machine.run("sh", case)


def test_the_status_and_the_log_are_the_programs(machine):
    machine.hand_over()
    machine.run("sh", "-c", "keel run --dry-run sh -c 'echo printed > /dev/stdout; exit 7' > log", status=7)
    assert (machine.work / "log").read_text() == "printed\n"


def test_new_outputs_go_wherever_programs_put_them(machine):
    for folder in ("results/old", "data/many", ".hidden"):
        (machine.work / folder).mkdir(parents=True)
    for index in range(1100):
        (machine.work / f"data/many/{index}").touch()
    write(machine.work / "data/paths.py", "import pathlib; ROOT = pathlib.Path(__file__).resolve().parents[1]")
    code = """
    import multiprocessing, os, pathlib, sys, tempfile
    from data.paths import ROOT as here
    folders = ["new/deep", "results/old", "data", ".hidden", here / "beside", pathlib.Path("results").resolve()]
    folders += [sys.argv[1], os.environ["OUT"], pathlib.Path.home() / ".cache/tool", tempfile.mkdtemp(), "../sibling"]
    for folder in folders:
        os.makedirs(folder, exist_ok=True)
        pathlib.Path(folder, "a.txt").write_text("new")
        assert pathlib.Path(folder, "a.txt").read_text() == "new"
    os.chdir("data/many"); open("b.txt", "w").close(); os.chdir(here)
    os.replace(tempfile.mkstemp()[1], "moved")
    open("run.sh", "w").write("#!/bin/sh\\necho ran; echo > /dev/null")
    os.chmod("run.sh", 0o755); os.system("./run.sh")
    with multiprocessing.Manager() as manager, multiprocessing.Lock():
        print(manager.list([len(list(pathlib.Path("data").rglob("*[0-9t]")))]))
    """
    write(machine.work / "program.py", code)
    machine.hand_over()
    before = machine.state()
    result = machine.dry_run("program.py", machine.top / "given", OUT=str(machine.work / "named"))
    assert result.stdout == "ran\n[1102]\n", result.stderr
    assert machine.state() == before


@pytest.mark.parametrize("machine", EACH_KIND, indirect=True)
def test_the_answer_says_what_was_thrown_away(machine):
    for name in ("old", "gone", "opened"):
        (machine.work / name).write_text("real")
    code = """
    import os, tempfile
    os.mkdir("out"); open("out/new\\x1b", "w"); open("old", "a").write("more"); os.remove("gone")
    open("opened", "r+"); tempfile.mkstemp()
    """
    summary = python(machine, code, "--report", "report.json")[1]
    assert "it made out/new?.\n  Thrown away: it changed old.\n  Thrown away: it removed gone.\n" in summary
    assert json.loads((machine.work / "report.json").read_text())["sandbox"]["changed"] == [str(machine.work / "old")]


@pytest.mark.parametrize("machine", EACH_KIND, indirect=True)
def test_writes_under_a_writable_folder_are_real(machine):
    for name in ("kept here", "kept here too"):
        (machine.work / name).mkdir()
    (machine.work / "kept here/outside").symlink_to("../kept here too")
    code = """
    import contextlib, os, sys
    open("kept here/a", "w").write("a"); open(sys.argv[1] + "/b", "w").write("b")
    open("c", "w").write("c"); os.rename("c", "kept here/c")
    os.rename("kept here/a", "backup"); assert open("backup").read() == "a"
    with contextlib.suppress(PermissionError): open("kept here/outside/d", "w")
    """
    python(machine, code, "--writable", "kept here/", "--writable", "~", arguments=[machine.home])
    written = {path.name: path.read_text() for path in machine.top.rglob("?") if path.is_file()}
    assert written == {"a": "a", "b": "b", "c": "c"}


@pytest.mark.parametrize("machine", ["no-namespaces"], indirect=True)
def test_a_path_that_cannot_be_diverted_is_refused_and_named(machine):
    code = f"import pytest\nwith pytest.raises(PermissionError): open({str(machine.top / 'fixed')!r}, 'w')"
    assert f"Refused: changes to {machine.top / 'fixed'}." in python(machine, code)[1]


@pytest.mark.parametrize("machine", EACH_KIND, indirect=True)
def test_shared_memory_is_left_as_it_was(machine):
    old, new = (Path(f"/dev/shm/{machine.top.name}-{name}") for name in ("old", "new"))
    old.write_text("real")
    old.chmod(0o666)
    try:
        script = f"cat {old}; echo new > {new}; cat {new}; echo changed > {old}; rm -f {old}"
        machine.hand_over()
        assert machine.dry_run("sh", "-c", script).stdout == "realnew\n"
        assert (old.read_text(), new.exists()) == ("real", False)
    finally:
        old.unlink()


@pytest.mark.parametrize("machine", ["root", "no-namespaces"], indirect=True)
def test_the_working_and_the_temporary_folder_may_be_in_shared_memory(machine):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        script = f"cd {folder}; keel run --dry-run sh -c 'echo new > a; mv a $(mktemp) && cat $TMPDIR/tmp.*'"
        assert machine.run("sh", "-c", script, status=1, TMPDIR=folder).stdout == "new\n"
        assert not list(Path(folder).iterdir())


@pytest.mark.parametrize("is_allowed", [False, True])
@pytest.mark.parametrize("machine", [*EACH_KIND, "no-seccomp"], indirect=True)
def test_services_are_out_of_reach_without_the_option(machine, is_allowed):
    places = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, str(machine.work / "service")),
        (socket.AF_UNIX, socket.SOCK_DGRAM, str(machine.home / "log")),
        (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{machine.top}"),
    ]
    with contextlib.ExitStack() as stack:
        services = [stack.enter_context(socket.socket(family, kind)) for family, kind, _ in places]
        for service, (_, kind, address) in zip(services, places, strict=True):
            service.bind(address)
            if kind == socket.SOCK_STREAM:
                service.listen()
        code = f"""
        import contextlib, socket
        for family, kind, address in {[(int(it.family), int(it.type), it.getsockname()) for it in services]}:
            with contextlib.suppress(OSError), socket.socket(family, kind) as client:
                client.connect(address) if kind == socket.SOCK_STREAM else client.sendmsg([b"0"], [], 0, address)
        own = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(own.getsockname()).send(b"own")
        print(own.accept()[0].recv(3))
        """
        assert python(machine, code, *["--network"] * is_allowed)[0] == "b'own'\n"
        assert select.select(services, [], [], 0)[0] == services * is_allowed


@pytest.mark.parametrize("machine", ["root", "no-namespaces"], indirect=True)
def test_a_launcher_cannot_kill_the_real_job_and_leaves_no_process(machine):
    with subprocess.Popen(["sleep", "100"]) as real:
        script = f"kill {real.pid}; sleep 100 & kill $! && echo own; setsid sleep 100 &"
        result = machine.dry_run("sh", "-c", script)  # This would wait for the pipes that a process had kept.
        assert (result.stdout, real.poll()) == ("own\n", None)
        assert f"it tried to reach process {real.pid}" in result.stderr
        real.kill()


@pytest.mark.parametrize("machine", ["no-namespaces,no-landlock", "no-namespaces,no-seccomp"], indirect=True)
def test_without_any_sandbox_the_run_does_not_start(machine):
    assert "give --writable / --network" in machine.dry_run("touch", "made").stderr
    assert not (machine.work / "made").exists()
    machine.dry_run("--writable", "/", "--network", "touch", "made")
    assert (machine.work / "made").exists()


@pytest.mark.parametrize("machine", ["root", "no-namespaces"], indirect=True)
def test_a_dry_run_inside_another_gives_both_their_verdict(machine):
    write(machine.work / "inner.py", "import torch; torch.ones(1).cuda(); open('made', 'w')")
    assert machine.dry_run(KEEL, "run", "--dry-run", "inner.py", status=0).stderr.count("keel: it fits") == 2
    assert not (machine.work / "made").exists()


class Hub(http.server.BaseHTTPRequestHandler):
    """It redirects to a file's storage, as the real one does."""

    def do_HEAD(self):
        self.server.seen.append((self.command, self.path, self.headers["Authorization"]))
        is_stored = self.path == "/storage"
        self.send_response(200 if is_stored else 302)
        to_storage = {
            "Location": f"http://localhost:{self.server.server_port}/storage",
            "X-Repo-Commit": "c" * 40,
            "X-Linked-Etag": '"e1"',
            "X-Linked-Size": "7",
        }
        for name, value in ({"Content-Length": "7"} if is_stored else to_storage).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"weights" * (is_stored and self.command == "GET"))

    do_GET = do_POST = do_HEAD


@pytest.mark.parametrize("machine", ["root", "user,no-namespaces"], indirect=True)
def test_hubs_can_be_read_and_not_written(machine):
    pytest.importorskip("huggingface_hub")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.seen, url = [], f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        code = f"""
        import huggingface_hub, os, pytest, torch
        print(open(huggingface_hub.hf_hub_download("a/b", "model.bin", token="secret")).read())
        torch.hub.download_url_to_file("{url}/model.pth", "model.pth")
        print(open("model.pth").read(), os.environ["WANDB_MODE"])
        with pytest.raises(OSError, match="only reads from the Hub"):
            huggingface_hub.create_repo("a/b", token="secret")
        """
        printed, summary = python(machine, code, HF_ENDPOINT=url, WANDB_MODE="online")
        hub.shutdown()
    assert printed == "weights\nweights offline\n"
    assert "127.0.0.1 (an upload)" in summary
    assert ("HEAD", "/a/b/resolve/main/model.bin", "Bearer secret") in hub.seen
    assert {(command, token) for command, path, token in hub.seen if path == "/storage"} == {
        ("HEAD", None),
        ("GET", None),
    }
    assert "POST" not in [command for command, *_ in hub.seen]
    assert not list(machine.home.iterdir())
