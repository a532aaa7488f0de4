"""A step of reading that fails costs only what it would have found, and never the verdict."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


def attempt(step: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T | None:
    """The result of the step, or None if it failed."""
    try:
        return step(*arguments, **options)
    except Exception:
        log.exception("%s failed on a message, which is judged without it", step.__name__)
        return None
