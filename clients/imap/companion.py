"""Runs the companion: a thread for each account, which connects again whatever goes wrong."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from imapclient.exceptions import IMAPClientAbortError

from ...config.settings import Account, Config
from ...errors import MailsiftError
from ...mail.printable import printable
from ...model.scorer import Model
from ...pipeline import open_model
from ...reloading import Reloader
from ...store.database import Store
from ...store.imap_state import AccountState
from .login import FAULTS, RefusedError, logged_in
from .mailbox import MOST_DROPS, Mailbox, Troubles
from .scans import Scans
from .sorter import Sorter

log = logging.getLogger(__name__)

LONGEST_PAUSE = 60  # seconds between attempts to connect
PAUSE_AFTER_REFUSAL = 900
_T = TypeVar("_T")


def in_account(account: Account, troubles: Troubles, work: Callable[[Mailbox], _T]) -> _T:
    """Do work that can be resumed, on a new connection if one drops.

    Whatever else the account does wrong becomes a MailsiftError that names it.
    """
    dropped, skipped = 0, len(troubles.refusals)
    while True:
        try:
            with logged_in(account, troubles.alert) as client:
                return work(Mailbox(client, account.junk, troubles))
        except (RefusedError, *FAULTS) as error:
            if len(troubles.refusals) > skipped:  # that explains the drops so far
                dropped, skipped = 0, len(troubles.refusals)
            dropped += 1
            passing = isinstance(error, IMAPClientAbortError | ConnectionResetError)
            if not passing or dropped > 2 * MOST_DROPS:
                raise MailsiftError(f"{account.name}: {_cause(error)}") from None
            time.sleep(dropped / 2)


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error)


class Companion:
    """One account. `model` stands in for the model file, which is otherwise followed."""

    def __init__(
        self,
        config: Config,
        account: Account,
        scans: Scans,
        tell: Callable[[str], None],
        dry: bool = False,
        model: Model | None = None,
    ) -> None:
        self.account, self._config, self._tell, self._dry = account, config, tell, dry
        self._scans, self._troubles = scans, Troubles(self.tell)
        self._reloader = Reloader(config, None, self.tell, lambda _: model or open_model(config))

    def tell(self, text: str) -> None:
        self._tell(printable(f"{self.account.name}: {text}"))

    @contextlib.contextmanager
    def _sorter(self, mailbox: Mailbox) -> Iterator[Sorter]:
        with Store(self._config.store_place) as store:
            state, current = AccountState(store, self.account), self._reloader.current
            yield Sorter(mailbox, store, state, current, self._scans, self.tell, self._dry)

    def watch(self, on_refusal: Callable[[MailsiftError], None]) -> None:
        """Never returns. `on_refusal` hears if the account is refused before it ever worked."""
        poll, pause, untried = self._config.imap.poll, 1, True
        while True:
            try:
                with (
                    logged_in(self.account, self._troubles.alert) as client,
                    self._sorter(Mailbox(client, self.account.junk, self._troubles)) as sorter,
                ):
                    sorter.sweep()
                    self.tell("watching")
                    untried, due = False, time.monotonic() + poll
                    while True:
                        sorter.wait(max(0, due - time.monotonic()))
                        if everywhere := time.monotonic() >= due:
                            due = time.monotonic() + poll
                        sorter.sweep(everywhere)
                        pause = 1
            except (MailsiftError, *FAULTS) as error:
                delay, pause = pause, min(2 * pause, LONGEST_PAUSE)
                if isinstance(error, RefusedError):
                    delay = PAUSE_AFTER_REFUSAL
                    if untried:
                        untried = False
                        on_refusal(MailsiftError(f"{self.account.name}: {error}"))
                self.tell(f"{_cause(error)}; trying again in {delay} s")
                time.sleep(delay)

    def catch_up(self, review: bool, move_existing: bool) -> None:
        """One pass. With `review`, the unread mail that was there already is scored too."""

        def one_pass(mailbox: Mailbox) -> None:
            with self._sorter(mailbox) as sorter:
                sorter.sweep()
                if review and sorter.review(move_existing) and not move_existing:
                    self.tell("that mail stays put; --move-existing moves it")

        in_account(self.account, self._troubles, one_pass)


def catch_up_all(
    companions: list[Companion], new: list[Account], move_existing: bool, everyone: bool
) -> None:
    """One pass in each account that has mail to review, or with `everyone` in all of them."""
    failures = []
    for companion in companions:
        review = move_existing or companion.account in new
        if everyone or review:
            try:
                companion.catch_up(review, move_existing)
            except MailsiftError as error:  # the other accounts still get their turn
                failures.append(str(error))
    if failures:
        raise MailsiftError("; ".join(failures))


def watch_all(companions: list[Companion], chore: Callable[[], object]) -> None:
    """Ends only by raising: if every account is refused from the start, or on a bug.

    `chore` is done every hour, and may fail.
    """
    errors: queue.SimpleQueue[Exception] = queue.SimpleQueue()

    def run(companion: Companion) -> None:
        try:
            companion.watch(errors.put)
        except Exception as error:  # noqa: BLE001 (raised again below)
            errors.put(error)

    for companion in companions:
        threading.Thread(target=run, args=(companion,), daemon=True).start()
    refused = 0
    while True:
        try:
            error = errors.get(timeout=3600)
        except queue.Empty:
            try:
                chore()
            except MailsiftError as failure:
                log.warning("%s", printable(str(failure)))
            continue
        refused += 1
        if refused == len(companions) or not isinstance(error, MailsiftError):
            raise error
