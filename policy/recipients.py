"""A recipient's own settings. Each comes from the narrowest table that has it.

One copy of a message serves all its recipients, so it gets the mildest of their thresholds.
"""

from functools import cache
from typing import Any

from msgspec.structs import replace

from ..config.settings import Config, parse_sender
from ..mail.addresses import mailbox_of
from ..model.scorer import HeldOut
from ..model.threshold import choose_threshold
from .users import Addressee, Audience


def keys_of(addressee: Addressee, of_domain: bool = True) -> list[str]:
    """The names of the tables that cover someone: their own, their aliases', and the domains'."""
    names = addressee.names
    keys = [key for name in names for key in (name, mailbox_of(name))]
    return keys + [name.rpartition("@")[2] for name in names] if of_domain else keys


class Recipients:
    def __init__(self, config: Config) -> None:
        self._tables = {str(parse_sender(key)): own for key, own in config.recipients.items()}

    @property
    def names(self) -> list[str]:
        """For each table, a recipient whom it covers."""
        return [key if "@" in key else f"@{key}" for key in self._tables]

    def covering(self, addressee: Addressee, of_domain: bool = True) -> list[str]:
        """The names of the tables that they have, narrowest first."""
        keys = keys_of(addressee, of_domain) if self._tables else []
        return [key for key in keys if key in self._tables]

    def setting(self, addressee: Addressee, name: str, of_domain: bool = True) -> Any:
        """None if no table of theirs has it."""
        values = (getattr(self._tables[key], name) for key in self.covering(addressee, of_domain))
        return next((value for value in values if value is not None), None)


def with_thresholds_chosen(config: Config, held_out: HeldOut) -> Config:
    """The settings, with a threshold in each recipient's table that has only a cost."""

    @cache
    def chosen(cost: float) -> float:
        decision = replace(config.decision, threshold="auto", false_positive_cost=cost)
        return choose_threshold(held_out, decision)

    tables = {
        key: replace(own, threshold=chosen(own.false_positive_cost))
        for key, own in config.recipients.items()
        if own.threshold is None and own.false_positive_cost is not None
    }
    return replace(config, recipients=config.recipients | tables)


class Thresholds:
    def __init__(self, config: Config, held_out: HeldOut, site: float) -> None:
        self._recipients, self._site = Recipients(with_thresholds_chosen(config, held_out)), site

    def of(self, audience: Audience, site: float | None = None) -> float | None:
        """None if none of them wants their mail filtered. `site` replaces the site's threshold."""
        site, setting = self._site if site is None else site, self._recipients.setting
        own = [setting(to, "threshold") for to in audience if setting(to, "filter") is not False]
        every = (site if each is None else each for each in own)
        return max(every, default=None if audience else site)
