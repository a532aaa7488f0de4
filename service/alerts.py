"""Tells the admin of each incident, in a line for the log and in a mail to `alerts.to`."""

import logging
from collections import Counter

from ..config.settings import Config
from ..mail.notices import notice
from ..mail.printable import printable
from ..sending import RefusedError, sender_for, sending
from ..store import incidents, recalled
from ..store.database import Store
from ..store.engine import Row
from ..store.secret import secret_of

log = logging.getLogger(__name__)

MOST_APART = 10  # alerts at one time. More than that go into one mail.
_MOST_NAMED = 200

TITLES = {
    "wave": "A wave of spam: {}",
    "recall": "A recall by hand: {}",
    "bomb": "A mail bomb on {}",
    "account": "The outgoing mail of {} is being deferred",
    "retraining": "Retraining was refused: {}",
}
_ADVICE = {
    "bomb": "Mail from senders whom this mailbox does not know goes to Junk until the bomb is over."
    " A bomb is meant to bury one real message, such as a bank's alert. Tell its owner to look for"
    " that, in Junk too, and not to trust a caller who offers help.",
    "account": "It has passed outgoing.spam_limit, so it may have been taken over. Change its"
    " password, and look at its mail in the queue.",
    "retraining": "The model in force stays. `mailsift diagnose` shows which labels are in doubt.",
}


def title_of(kind: str, name: str) -> str:
    return printable(TITLES[kind].format(name or "(no subject)"))


def send_alerts(store: Store, config: Config) -> None:
    """Each is sent once, however many nodes there are. Raises MailsiftError."""
    if not (config.alerts.to and (left := incidents.claim_alerts(store))):
        return
    secret, together = secret_of(store), len(left) > MOST_APART
    try:
        with sending(config) as send:
            while left:
                some = left if together else left[:1]
                title = title_of(some[0]["kind"], some[0]["name"])
                subject = f"{len(some)} incidents" if together else title[:150]
                text = "\n\n".join(_told(store, config, each) for each in some)
                for to in config.alerts.recipients:
                    try:
                        send(
                            to,
                            notice(
                                secret, sender_for(config, to), to, f"mailsift: {subject}", text
                            ),
                        )
                    except RefusedError as error:
                        log.warning("alerts.to: %s", error)
                left = left[len(some) :]
    finally:
        for incident in left:
            incidents.change(store, incident["id"], alerted=0)


def _told(store: Store, config: Config, incident: Row) -> str:
    kind = incident["kind"]
    lines = _of_wave(store, config, incident) if kind == "wave" else [_ADVICE[kind]]
    return "\n\n".join(map(printable, [title_of(kind, incident["name"]), *lines]))


def _of_wave(store: Store, config: Config, wave: Row) -> list[str]:
    reports, copies = (
        incidents.reports_of(store, wave["id"]),
        recalled.of_incident(store, wave["id"]),
    )
    states = Counter(copy["state"] for copy in copies)
    lines = [f"From: {_named([report['author'] for report in reports])}"]
    lines.append(f"Reported by: {_named([report['user'] or 'the admin' for report in reports])}")
    lines.append(f"Further copies go to Junk. The journal has {wave['messages']:,} so far.")
    if wave["fault"]:
        lines.append(f"The recall has failed, and will be tried again: {wave['fault']}")
    elif config.recall and not config.actions.shadow:
        lines.append(f"Copies moved from inboxes to Junk: {states['moved']:,}")
    else:
        lines.append("Copies that were delivered are still there. See `mailsift recall --help`.")
    if readers := [copy["user"] for copy in copies if copy["state"] == "read"]:
        lines.append(f"Read already, so warn them: {_named(readers)}")
    return [*lines, f"If this is wanted mail, run: mailsift recall --undo --id {wave['id']}"]


def _named(names: list[str]) -> str:
    different = [*dict.fromkeys(names)]
    more = len(different) - _MOST_NAMED
    return ", ".join(different[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
