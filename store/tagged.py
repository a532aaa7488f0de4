"""Labelled mail for judging an old filter, which includes what that filter filed and nobody read.

Training leaves such mail out. Here that would drop the old filter's catches and keep its misses.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from .examples import LabelledMail
from .index import Labelled
from .sources import Sources, Stored


class _WithoutStatus(Stored):
    """A mailbox goes by the folder for a message whose header shows no verdict."""

    def header(self) -> bytes:
        return re.sub(rb"(?im)^X-Spam-Status:", b"X-Old-Status:", super().header())


class _AsFiled(Sources):
    def box(self, path: Path) -> Iterator[Stored]:
        return (_WithoutStatus(*message) for message in super().box(path))


class TaggedMail(LabelledMail):
    def _loose(self, sources: Sources) -> Iterator[Labelled]:
        return super()._loose(sources.enter_context(_AsFiled()))
