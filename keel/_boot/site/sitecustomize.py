"""Python runs this at start-up wherever ``keel run`` or ``pytest --keel`` has put its folder on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

# A child process may belong to a Python that does not have Keel.
if importlib.util.find_spec("torch_keel") is not None:
    from keel import _boot

    _boot.join()
    _boot.start()

# The module that this one hides.
if (spec := importlib.machinery.PathFinder.find_spec(__name__)) and spec.loader:
    sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[__name__])
