# ruff: noqa: PT009

import random
import unittest
from collections.abc import Collection, Mapping, Set
from numbers import Number
from typing import Any

import torch

from .common_utils import set_npu_device


def run_tests() -> None:
    unittest.main()


def _is_numeric(value: object) -> bool:
    return isinstance(value, Number | torch.Tensor) or hasattr(type(value), "__array__")


def _on_cpu(value: Any) -> torch.Tensor:
    dtype = torch.float64 if isinstance(value, float) else None
    tensor = value.detach() if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=dtype)
    return tensor.cpu().to_dense()


def _is_sequence(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Set | Mapping)


class TestCase(unittest.TestCase):
    """Its comparisons take tensors on any device, arrays, numbers, and collections of them."""

    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        torch.manual_seed(666)
        random.seed(666)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: Any = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        """Compares within an absolute tolerance. A string in the tolerance's place is the message."""
        if isinstance(prec, str):
            prec, message = None, prec
        options = (prec, message, allow_inf, exact_dtype)
        if isinstance(x, int) and isinstance(y, int):
            self.assertLessEqual(abs(x - y), prec or 0, message or f"{x} is not {y}")
        elif _is_numeric(x) and _is_numeric(y):
            ours, theirs = _on_cpu(x), _on_cpu(y)
            if isinstance(x, Number) or isinstance(y, Number):
                ours, theirs = ours.reshape(()), theirs.reshape(())
            elif self.exact_dtype if exact_dtype is None else exact_dtype:
                super().assertEqual(ours.dtype, theirs.dtype, message)
            tolerance = self.precision if prec is None else prec
            torch.testing.assert_close(
                ours, theirs, rtol=0, atol=tolerance, equal_nan=True, check_dtype=False, msg=message or None
            )
        elif isinstance(x, Mapping) and isinstance(y, Mapping):
            super().assertEqual(x.keys(), y.keys(), message)
            self.assertEqual([x[key] for key in x], [y[key] for key in x], *options)
        elif _is_sequence(x) and _is_sequence(y):
            super().assertEqual(len(x), len(y), message)
            for first, second in zip(x, y, strict=True):
                self.assertEqual(first, second, *options)
        else:
            super().assertEqual(x, y, message)

    def assertNotEqual(self, x: Any, y: Any, prec: Any = None, message: str = "") -> None:
        try:
            self.assertEqual(x, y, prec, message)
        except AssertionError:
            return
        self.fail(message or f"{x} equals {y}")

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """Fails if more than that share of the elements is off by that much, relatively, and also absolutely."""
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(*pair, prec, prec16, auto_trans_dtype, message)
            return
        ours, theirs = _on_cpu(x), _on_cpu(y)
        ours = ours.to(theirs.dtype) if auto_trans_dtype or isinstance(x, list | tuple) else ours
        theirs = theirs.to(ours.dtype) if isinstance(y, list | tuple) else theirs
        super().assertEqual((ours.shape, ours.dtype), (theirs.shape, theirs.dtype), message)
        tolerance = prec16 if ours.dtype in (torch.float16, torch.bfloat16) else prec
        allowed = 0 if ours.dtype in (torch.bool, torch.bfloat16) else tolerance * ours.numel()
        ours, theirs = ours.double(), theirs.double()
        self.assertTrue(torch.equal(ours.isnan(), theirs.isnan()), message or "the NaNs are in different places")
        error = (ours - theirs).abs().nan_to_num(0)
        scale = torch.maximum(ours.abs(), theirs.abs()).nan_to_num(0)
        wrong = min(int((error > tolerance).sum()), int((error > tolerance * scale).sum()))
        self.assertLessEqual(
            wrong, allowed, message or f"{wrong} of {ours.numel()} elements differ by over {tolerance}"
        )
