"""How a process that has made its ``--steps`` asks the sandbox's keeper to end the whole run."""

import os
import signal

VARIABLE = "_KEEL_KEEPER"

NOW = signal.SIGRTMIN
WHEN_IDLE = signal.SIGRTMIN + 1
"""A worker process sends this one, since its parent may wait for a result that will never come."""


def request(when: int) -> bool:
    """Returns False if there is no keeper."""
    try:
        os.kill(int(os.environ[VARIABLE]), when)
    except (KeyError, OSError):
        return False
    return True
