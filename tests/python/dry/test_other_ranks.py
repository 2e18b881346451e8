"""What a rank that is played alone gets from the others."""

import json
from pathlib import Path

from support import keel_run, write

PARALLEL = Path(__file__).with_name("programs") / "parallel.py"

MESSAGES = """
import os
import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, others = dist.get_rank(), dist.new_group([0, 1])
dist.broadcast(torch.tensor([7], device="cuda"), 0, others)
rows, name = torch.tensor([1024 * (rank == 0)], device="cuda"), ["run" if rank == 0 else None]
dist.broadcast(rows, 0, async_op=True).wait()
dist.broadcast_object_list(name)
flag = torch.tensor([rank], device="cuda")
dist.broadcast(flag, 9)
dist.broadcast(weights := torch.zeros(99, device="cuda"), 0)
weights.tolist()
kept = torch.empty(rows.item() * (1 + rank), 1 << 16, device="cuda")
print(rank, rows.item(), name, flag.item())
"""


def test_ranks_are_played_in_turn_and_hear_from_rank_0(tmp_path):
    options = "--dry-run", "--sanitize", "--ranks", "16", "--rank", "11,0", "--report", tmp_path / "report.json"
    result = keel_run(*options, write(tmp_path / "messages.py", MESSAGES))
    assert result.stdout.splitlines() == ["0 1024 ['run'] 0", "11 1024 ['run'] 11"]
    assert "rank 11 of 16 fits" in result.stderr
    assert "That is the fullest of 2 devices." in result.stderr
    fullest, first = json.loads((tmp_path / "report.json").read_text())["memory"]
    assert [each["split"]["activations"] >> 28 for each in (fullest, first)] == [12, 1]
    assert [(each["how"], each["at"]["source"]) for each in fullest["doubts"]] == [
        ("read its own value in a broadcast", "dist.broadcast(flag, 9)"),
        ("read as zero", "weights.tolist()"),
    ]


def test_a_later_stage_learns_its_shapes_from_those_before_it():
    assert "rank 2 of 3 fits" in keel_run("--dry-run", "--ranks", "3", "--rank", "2", PARALLEL, "pipeline").stderr


def test_a_stage_says_so_if_the_one_before_it_fails(tmp_path):
    program = write(tmp_path / "stage.py", f"import os; assert os.environ['RANK'] == '1'\n{PARALLEL.read_text()}")
    assert "give --rank 0" in keel_run("--dry-run", "--ranks", "2", "--rank", "1", program, "pipeline", status=1).stderr
