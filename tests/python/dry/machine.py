"""Runs a command as on another machine: python machine.py TRAIT[,TRAIT...] COMMAND...

The traits are `user` (not root), `no-namespaces` (as under Docker's default profile), `no-landlock` and `no-seccomp`.
Any other changes nothing.
"""

import errno
import os
import sys
from pathlib import Path

from keel._sandbox import linux, mounts, namespaces, seccomp

USER = 4321
REFUSED = {
    "no-namespaces": [("unshare", errno.EPERM), ("mount", errno.EPERM)],
    "no-landlock": [("landlock_create_ruleset", errno.ENOSYS)],
    "no-seccomp": [("seccomp", errno.EINVAL)],
}


def become_an_ordinary_user():
    """Python and the checkout may lie in root's home, which an overlay opens to this process alone."""
    namespaces.unshare(network_too=False)
    mounts.new("tmpfs", "/mnt")
    needed = {folder for path in (sys.executable, sys.prefix, __file__) for folder in Path(path).resolve().parents}
    for index, closed in enumerate(sorted(folder for folder in needed if not folder.stat().st_mode & 1)):
        upper, work = (Path("/mnt", f"{name}{index}") for name in ("upper", "work"))
        upper.mkdir(0o755)
        work.mkdir()
        mounts.overlay(str(closed), str(upper), str(work), str(closed), "volatile")
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)


if __name__ == "__main__":
    traits = sys.argv[1].split(",")
    if "user" in traits and os.geteuid() == 0:
        become_an_ordinary_user()
    if refused := [pair for trait in traits for pair in REFUSED.get(trait, ())]:
        linux.call("prctl", 38, 1, 0, 0, 0)
        os.close(seccomp.install(seccomp.Rule(call, seccomp.fail_with(error)) for call, error in refused))
    os.execvp(sys.argv[2], sys.argv[2:])
