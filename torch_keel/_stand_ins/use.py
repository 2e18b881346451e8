"""Tells the run's answer which stand-ins the program has used."""

from keel._run import notes

_noted: set[str] = set()


def note_use(name: str) -> None:
    if name not in _noted:
        _noted.add(name)
        notes.leave("stand_in", name=name)


# This has torch.compile call it while tracing. The decorator that sets it would import the compiler.
note_use._dynamo_marked_constant = True  # type: ignore[attr-defined]
