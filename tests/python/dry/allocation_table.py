"""Compares two outputs of fidelity/probes/allocations.py.

As a program it reads one, and prints the calls that differ from allocations.txt: the file for another release.
"""

import itertools
import sys
from pathlib import Path

_FOLDER = Path(__file__).parent

# Keel's model of CUB's tiles is the same for all types and GPUs.
CUB_BYTES, CUB_SHARE = 8192, 0.01


def read(text):
    lines = text.splitlines()
    return dict(zip(lines[::2], map(str.strip, lines[1::2]), strict=True))


def is_cubs(size):
    return size == 1 or size % 256 == 255


def events(sequence):
    """Frees that follow each other have the same effect in any order."""
    for is_free, words in itertools.groupby(sequence.split(), lambda word: word[0] == "-"):
        yield from (sorted if is_free else list)(words)


def same_event(ours, theirs):
    if ours[0] == theirs[0] == "+" and is_cubs(int(ours)) and is_cubs(int(theirs)):
        return abs(int(ours) - int(theirs)) <= CUB_BYTES + CUB_SHARE * int(theirs)
    return ours == theirs


def peak(sequence):
    blocks, most = [], 0
    for word in sequence.split():
        if word[0] == "+":
            blocks.append(int(word))
        else:
            blocks[-int(word) - 1] = 0
        most = max(most, sum(blocks))
    return most


def agree(call, ours, theirs):
    if not set(ours) <= set("+-| 0123456789"):
        return False
    if "# roughly" in call:
        passes = zip(map(peak, ours.split("|")), map(peak, theirs.split("|")), strict=True)
        return all(abs(mine - cudas) <= CUB_BYTES + CUB_SHARE * cudas for mine, cudas in passes)
    return all(itertools.starmap(same_event, itertools.zip_longest(events(ours), events(theirs), fillvalue="?")))


def table_of(release):
    """What PyTorch's CUDA code does: allocations.txt, but for the calls in that release's own file."""
    # The hollow GPU needs CUDA 13, so earlier releases are held to the first that has it.
    changes = _FOLDER / "allocations-{}.{}.txt".format(*max(release, (2, 11)))
    return read((_FOLDER / "allocations.txt").read_text()) | read(changes.read_text() if changes.exists() else "")


if __name__ == "__main__":
    usual = read((_FOLDER / "allocations.txt").read_text())
    for call, sequence in read(sys.stdin.read()).items():
        if sequence != usual[call]:
            print(f"{call}\n    {sequence}")
