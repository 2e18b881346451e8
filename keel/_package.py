"""What is installed with ``torch_keel``, found without importing it."""

import importlib.util
from pathlib import Path


def version() -> str:
    from importlib import metadata  # It is too slow to import at every start.

    return metadata.version("torch-keel")


def native_folder() -> Path:
    """In an editable install, what was compiled lies apart from the Python files."""
    compiled = importlib.util.find_spec("keel._boot._exit_status")
    if compiled is None or compiled.origin is None:
        raise ImportError(
            f"Keel's compiled extension is missing from {Path(__file__).parents[1]}. If that is a source checkout, run "
            "`make` there and use its .venv, or start Python from another folder."
        )
    return Path(compiled.origin).parents[2] / "torch_keel"
