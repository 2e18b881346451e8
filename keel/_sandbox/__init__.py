"""A dry run's sandbox: a view of the machine that is thrown away. It guards against accidents, and not against attack.

The run's first process stays outside. It forks the *keeper*, which builds a view and forks the program into it. A
seccomp filter stops the program's calls that change a file, name a peer or send a signal, and the keeper's *broker*
answers them. The kernel enforces the view, so no program and no language gets around it.

Nothing is started until a view stands. When the program or the first process ends, the keeper kills all that is left
inside. The scratch folder goes when both have gone, however that happens.
"""

import functools
import json
import os
import socket
import threading
from collections.abc import Sequence

from keel._caches import DryRunCache
from keel._run import run_files, weights
from keel._sandbox import keeper, outcome
from keel._sandbox.mirror import Mirror
from keel._sandbox.outcome import Outcome
from keel._sandbox.overlays import Overlays
from keel._sandbox.scratch import Scratch
from keel._sandbox.view import RealFiles, View


class Sandbox:
    """``writable`` are real paths, and ``words`` the program's arguments."""

    def __init__(self, writable: Sequence[str], words: Sequence[str], *, network: bool) -> None:
        self._writable, self._words, self._network = writable, words, network
        self._refused_uploads: dict[str, None] = {}
        self.keeper = self.program = 0
        """These are the process ids of the keeper and of the program."""
        self.root = ""
        """What a path in the program's notes may have in front of the real one."""

    @staticmethod
    def is_around_this_process() -> bool:
        return run_files.exists(outcome.VARIABLE)

    def fork(self) -> View | None:
        """Returns the view in a new process that is confined to it, and None in this one."""
        run_files.create(outcome.VARIABLE)
        os.environ[weights.WRITABLE] = json.dumps(self._writable)
        kinds: dict[str, type[View]] = {"namespaces": Overlays, "Landlock": Mirror}
        kinds = {"seccomp": RealFiles} if "/" in self._writable else kinds
        causes = []
        for name, kind in kinds.items():
            self._scratch = Scratch()
            self._cache = DryRunCache(self._scratch.path)
            writable = [*self._writable, str(self._cache.path)]
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            if (child := os.fork()) == 0:
                ours.close()
                make_view = functools.partial(kind, self._scratch.path, writable, self._words, network=self._network)
                return keeper.run(make_view, self._scratch, theirs, network=self._network)
            theirs.close()
            try:
                with ours:
                    self._attend(child, *keeper.receive(ours))
                return None
            except OSError as error:
                causes.append(f"{name}: {error}")
                os.waitpid(child, 0)
                self._scratch.remove()
        raise RuntimeError(
            f"a dry run needs a sandbox, and this machine allows none ({'; '.join(causes)}). To run without one, "
            "where made-up values can harm nothing, give --writable / --network."
        )

    def close(self) -> Outcome | None:
        """Call it once the keeper has ended. It returns None if the keeper was killed."""
        self._cache.keep()
        self._scratch.remove()
        if result := Outcome.take():
            result.refused_peers += self._refused_uploads
        return result

    def _attend(self, child: int, message: dict[str, str], gateway: int | None) -> None:
        self.keeper, self.program, self.root = child, int(message["program"]), message["root"]
        if gateway is not None:
            arguments = (socket.socket(fileno=gateway), message["gateway"])
            threading.Thread(target=self._serve_hubs, args=arguments, daemon=True).start()

    def _serve_hubs(self, listener: socket.socket, base: str) -> None:
        while connection := listener.accept()[0]:
            from keel._sandbox import gateway  # It is slow to load, and most runs fetch nothing.

            arguments = (connection, base, self._refused_uploads)
            threading.Thread(target=gateway.answer, args=arguments, daemon=True).start()
