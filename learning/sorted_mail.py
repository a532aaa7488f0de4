"""Gives a reader of labelled mail what it needs from the layers above it."""

import contextlib
import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from ..config.settings import Config, parse_networks
from ..mail.mime import Message
from ..mail.notices import is_notice
from ..mail.values import Example
from ..sources.labelled import LabelledMail
from ..store.database import DEADLINE, Store, StoreError, store_exists
from ..store.recalled import not_labels
from ..store.secret import secret_in
from .sampler import key_of_example

if TYPE_CHECKING:
    from ..pipeline import Pipeline


def judged_by_starter(mail: LabelledMail, config: Config) -> LabelledMail:
    """The site's own model would not do, since it may have learned from the folder in doubt."""

    @functools.cache
    def starter() -> "Pipeline":
        from ..model.file import STARTER_PATH, load_model
        from ..pipeline import Pipeline

        return Pipeline(config, load_model(STARTER_PATH))

    def judge(raw: bytes) -> bool:
        return starter().judge(raw).probability > 0.5

    @functools.cache
    def stored() -> tuple[bytes, set[tuple[str, str]]]:
        with contextlib.suppress(StoreError):  # training goes on without a store
            if store_exists(config.store_place):
                with Store(config.store_place, 1.0, DEADLINE) as store:
                    return secret_in(store), not_labels(store)
        return b"", set()

    def is_ours(example: Example) -> bool:
        secret, recalled = stored()
        if example.spam and recalled and (key_of_example(example), example.owner) in recalled:
            return True
        return b"<mailsift." in example.raw[:65536] and is_notice(secret, Message(example.raw))

    trusted = parse_networks(config.trusted_networks)
    return replace(mail, judge=judge, trusted=trusted, is_ours=is_ours)
