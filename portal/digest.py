"""The mail that tells a user what has gone to their Junk since the last one."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..config.settings import Config
from ..mail.notices import notice
from ..sending import DeferredError, RefusedError, is_address, sender_for, sending
from ..store import people
from ..store.database import Store
from ..store.mailboxes import Received, junked
from ..store.people import Choices
from ..store.secret import secret_of
from .items import item_of
from .links import link, token_for
from .rendering import render
from .residents import Residents
from .words import Languages

MOST_LISTED = 30
_DAY = 86400
_WEEK = 6.5 * _DAY  # so that a timer's jitter does not make it eight days
_FIRST_DAYS, _MOST_DAYS = {"daily": 1, "weekly": 7}, 31


class Digest(NamedTuple):
    user: str
    choices: Choices
    mail: list[Received]


class Digests:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._secret, self._languages = secret_of(store), Languages(config)

    def due(self, only: str | None = None) -> list[Digest]:
        """One user who is named gets theirs, however often they have asked for it."""
        config, now, found = self._config, time.time(), []
        everyones, residents = people.all_choices(self._store), Residents(self._store, config)
        honeypots = {*map(str.lower, config.learning.honeypots)}
        for user, mail in sorted(
            junked(self._store, now - _MOST_DAYS * _DAY, bool(config.delivery)).items()
        ):
            own = everyones.get(user, Choices())
            every = own.digest or config.digest.every
            wanted = every == "daily" or (every == "weekly" and now > own.digest_sent + _WEEK)
            if not own.digested:
                mail = [
                    each for each in mail if each["time"] > now - _FIRST_DAYS.get(every, 7) * _DAY
                ]
            if (
                (user == only if only else wanted)
                and mail
                and is_address(user)
                and user not in honeypots
                and residents.include(user, mail)
            ):
                found.append(Digest(user, own, mail))
        return found

    def parts(self, digest: Digest) -> tuple[str, str, str]:
        """Its subject, its text and its page."""
        portal, words = self._config.portal, self._languages.first_of(digest.choices.language)
        items = [*{each["key"] or each["id"]: item_of(each) for each in digest.mail}.values()]
        doubtful = sorted((item for item in items if not item.is_sure), key=lambda item: item.lead)
        values = {
            "say": words,
            "user": digest.user,
            "count": len(items),
            "listed": doubtful[:MOST_LISTED],
            "more": len(doubtful[MOST_LISTED:]),
            "sure": len(items) - len(doubtful),
            "link": portal and partial(link, portal, token_for(self._secret, digest.user)),
        }
        subject = words("digest_subject", count=len(items))
        return subject, render("digest.txt", **values), render("digest.html", **values)

    def composed(self, digest: Digest) -> bytes:
        sender = sender_for(self._config, digest.user)
        return notice(self._secret, sender, digest.user, *self.parts(digest))

    def send(self, digests: list[Digest], failed: Callable[[str], None]) -> int:
        """Returns how many were sent. Each is noted first, so that none can ever go twice."""
        sent = 0
        with sending(self._config) as send:
            for digest in digests:
                raw, (user, before, mail) = self.composed(digest), digest
                if not people.claim_digest(self._store, user, before, max(m["time"] for m in mail)):
                    continue
                try:
                    send(user, raw)
                    sent += 1
                except RefusedError as error:
                    failed(str(error))
                except DeferredError as error:
                    people.choose(
                        self._store, user, digested=before.digested, digest_sent=before.digest_sent
                    )
                    failed(f"{error}; the next run will try again")
        return sent
