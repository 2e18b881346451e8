"""Whole commands under --gpu, as ratios to the same without Keel."""

import argparse
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import timing

# Those that need no download and no compiler.
KORNIA_TESTS = [f"tests/{name}" for name in ("color", "enhance", "filters", "losses", "metrics", "morphology")]
KORNIA_OPTIONS = ["-q", "-p", "no:cacheprovider", "-k", "not dynamo and not onnx and not compile"]


def ratio(command: list[str], baseline: list[str], folder: Path, rounds: int) -> float:
    run = functools.partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return timing.ratio(lambda: run(command), lambda: run(baseline), rounds=rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kornia", type=Path, metavar="FOLDER", help="a checkout, with its dependencies installed")
    kornia = parser.parse_args().kornia

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").write_text("import torch")
        start = ratio(["keel", "run", "--gpu", "h100", "empty.py"], [sys.executable, "empty.py"], Path(folder), 9)
    print(f"a script that only imports PyTorch: {start:.2f} times as long")
    if kornia:
        tests = [sys.executable, "-m", "pytest", *KORNIA_OPTIONS, *KORNIA_TESTS]
        suite = ratio([*tests, "--keel-gpu", "h100", "--device", "cuda"], [*tests, "--device", "cpu"], kornia, 3)
        print(f"Kornia's tests, with the sanitizer: {suite:.2f} times as long")


if __name__ == "__main__":
    main()
