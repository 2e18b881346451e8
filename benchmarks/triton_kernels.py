"""Five Triton kernels of the kinds that tutorials teach, each behind a function that launches it."""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl


@triton.jit
def _add(left: tl.tensor, right: tl.tensor, result: tl.tensor, count: tl.tensor, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    inside = offsets < count
    tl.store(result + offsets, tl.load(left + offsets, inside) + tl.load(right + offsets, inside), inside)


@triton.jit
def _softmax(source: tl.tensor, result: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    columns = tl.arange(0, block)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(source + offsets, columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(result + offsets, powers / tl.sum(powers, 0), columns < width)


@triton.jit
def _layer_norm(
    source: tl.tensor, weight: tl.tensor, bias: tl.tensor, result: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    columns = tl.arange(0, block)
    inside = columns < width
    offsets = tl.program_id(0) * width + columns
    row = tl.load(source + offsets, inside, other=0.0)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    tl.store(result + offsets, normal * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), inside)


@triton.jit
def _matmul(left: tl.tensor, right: tl.tensor, result: tl.tensor, size: tl.tensor) -> None:
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    left_tile = left + rows * size + tl.arange(0, 32)[None, :]
    right_tile = right + tl.arange(0, 32)[:, None] * size + columns
    total = tl.zeros((64, 64), tl.float32)
    for _ in range(0, size, 32):
        total = tl.dot(tl.load(left_tile), tl.load(right_tile), total)
        left_tile += 32
        right_tile += 32 * size
    tl.store(result + rows * size + columns, total.to(tl.float16))


@triton.jit
def _attention(queries: tl.tensor, keys: tl.tensor, values: tl.tensor, result: tl.tensor, length: tl.tensor) -> None:
    tile = tl.program_id(1) * length * 64 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    own = tile + tl.program_id(0) * 64 * 64
    query = tl.load(queries + own)
    highest = tl.full((64,), -float("inf"), tl.float32)
    mass = tl.zeros((64,), tl.float32)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, length, 64):
        scores = tl.dot(query, tl.trans(tl.load(keys + tile + start * 64))) * 0.125
        raised = tl.maximum(highest, tl.max(scores, 1))
        weights = tl.exp(scores - raised[:, None])
        decay = tl.exp(highest - raised)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(values + tile + start * 64), total * decay[:, None])
        highest = raised
    tl.store(result + own, (total / mass[:, None]).to(tl.float16))


def add(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    result = torch.empty_like(left)
    _add[(-(-left.numel() // 1024),)](left, right, result, left.numel(), 1024)
    return result


def softmax(source: torch.Tensor) -> torch.Tensor:
    result, (rows, width) = torch.empty_like(source), source.shape
    _softmax[(rows,)](source, result, width, 1 << (width - 1).bit_length())
    return result


def layer_norm(source: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    result, (rows, width) = torch.empty_like(source), source.shape
    _layer_norm[(rows,)](source, weight, bias, result, width, 1 << (width - 1).bit_length())
    return result


def matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """The matrices are square halves, and their size is a multiple of 64."""
    result, size = torch.empty_like(left), len(left)
    _matmul[size // 64, size // 64](left, right, result, size)
    return result


def attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Each is halves of the shape (1, heads, length, 64), and the length is a multiple of 64."""
    result, (_, heads, length, _) = torch.empty_like(queries), queries.shape
    _attention[length // 64, heads](queries, keys, values, result, length)
    return result


def launch_only(tensor: torch.Tensor) -> None:
    _add[(1,)](tensor, tensor, tensor, 16, 16)
