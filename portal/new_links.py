"""Mails a user a new link. Whoever asks learns nothing, since it is all done after the answer."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.addresses import mailbox_of
from ..mail.notices import notice
from ..sending import is_address, sender_for, sending
from ..store import people
from ..store.database import DEADLINE, Store
from ..store.secret import secret_of
from .actions import recent_mail
from .links import DAYS, link, token_for
from .residents import Residents
from .words import Words

log = logging.getLogger(__name__)

PAUSE = 15 * 60  # seconds between two links to one mailbox
MOST_AN_HOUR = 100  # links to anyone
MOST_WAITING = 20


class NewLinks:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._thread = ThreadPoolExecutor(1, "links")
        self._waiting: deque[str] = deque()
        self._sent: deque[float] = deque([-float("inf")], maxlen=MOST_AN_HOUR)

    def ask(self, address: str, words: Words) -> None:
        user = mailbox_of(address.strip().strip("<>"))
        if is_address(user) and len(self._waiting) < MOST_WAITING:
            self._waiting.append(user)
            self._thread.submit(self._send, user, words).add_done_callback(
                lambda _: self._waiting.popleft()
            )

    def _send(self, user: str, words: Words) -> None:
        config, now = self._config(), time.monotonic()
        if not config.portal or (len(self._sent) == MOST_AN_HOUR and self._sent[0] > now - 3600):
            return
        try:
            with Store(config.store_place, 3.0, DEADLINE) as store:
                if not (_is_ours(store, config, user) and people.claim_link(store, user, PAUSE)):
                    return
                secret = secret_of(store)
            self._sent.append(now)
            text = words("link_text", link=link(config.portal, token_for(secret, user)), days=DAYS)
            with sending(config) as send:
                send(
                    user,
                    notice(secret, sender_for(config, user), user, words("link_subject"), text),
                )
        except MailsiftError as error:
            log.warning("cannot send a link to %s: %s", user, error)


def _is_ours(store: Store, config: Config, user: str) -> bool:
    chosen = people.choices_of(store, user) != people.Choices() or people.entries_of(store, user)
    mail = recent_mail(store, user)
    return bool(chosen or mail) and Residents(store, config).include(user, mail)
