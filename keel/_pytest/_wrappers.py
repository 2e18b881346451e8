"""Hook wrappers that every pluggy since 1.0 takes."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

import pluggy
import pytest

Wrapper = Callable[..., Generator[None, Any, Any]]


def wrapper(*, tryfirst: bool = False) -> Callable[[Wrapper], Wrapper]:
    """Like ``pytest.hookimpl(wrapper=True)``, which needs pluggy 1.2."""
    if not pluggy.__version__.startswith(("0.", "1.0.", "1.1.")):
        return pytest.hookimpl(wrapper=True, tryfirst=tryfirst)
    return lambda function: pytest.hookimpl(hookwrapper=True, tryfirst=tryfirst)(_in_the_old_style(function))


def _in_the_old_style(function: Wrapper) -> Wrapper:
    @functools.wraps(function)
    def adapted(*arguments: Any) -> Generator[None, Any, None]:
        inner = function(*arguments)
        next(inner)
        outcome = yield
        try:
            if outcome.excinfo:
                inner.throw(outcome.excinfo[1])
            else:
                inner.send(outcome.get_result())
        except StopIteration as end:
            outcome.force_result(end.value)
        except BaseException as error:
            # Raising it would skip the other wrappers, and such a pluggy has no force_exception().
            outcome._excinfo = type(error), error, error.__traceback__

    vars(adapted).update(__signature__=inspect.signature(function))  # It tells pluggy which arguments to pass.
    return adapted
