from array import array

def check(conf: str, /) -> tuple[str, list[str]]: ...
def run(steps: array[int], conf: str, /) -> tuple[int, int]: ...
def predict(
    steps: array[int],
    conf: str,
    segments: list[tuple[int, int, bool, bool, list[tuple[int, int, int]]]],
    segment_addresses: list[int],
    /,
) -> list[int]: ...
