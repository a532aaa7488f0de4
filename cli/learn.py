"""`mailsift learn`: give lessons, and print a receipt for each.

With `--socket` it runs as Dovecot's user while someone waits, so that path reads no settings and
loads no model.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from ..errors import MailsiftError
from ..mail.printable import printable
from ..mail.values import LONGEST_USER
from ..sources.folders import is_for_good_mail
from ..sources.messages import Sources
from .common import FILE, Setup, setup_options, warn

Teach = Callable[[bytes], tuple[str, float, float, str]]

_RECEIPTS = {
    "learned": "learned as {label}, score {before:.1f} -> {after:.1f}",
    "known": "already known as {label}, score {after:.1f}",
    "forgotten": "forgotten",
    "unknown": "no lesson to forget",
    "ignored": "ignored, as empty, a test message or mailsift's own",
    "spooled": "left in the spool for `mailsift serve`",
    "queued": "kept on this node, until `mailsift serve` can hand it to the shared store",
}


@click.command()
@setup_options
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--spam", is_flag=True, help="This mail is spam.")
@click.option("--ham", is_flag=True, help="This mail is wanted.")
@click.option("--forget", is_flag=True, help="Take back the lessons on this mail.")
@click.option("--user", metavar="ADDRESS", help="Whose lesson it is. Default: the whole site's.")
@click.option(
    "--moved-to",
    default="",
    metavar="FOLDER",
    help="Where it went from Junk. A bin or another spam folder teaches nothing. Needs --ham.",
)
@click.option(
    "--socket",
    type=FILE,
    metavar="PATH",
    help="Hand it to the daemon's learning.socket instead of writing to the store. Needs --user.",
)
@click.option(
    "--spool",
    type=FILE,
    metavar="DIR",
    help="Leave it in learning.spool, and use --socket only if that fails. Needs --socket.",
)
def learn(
    setup: Setup,
    sources: tuple[str, ...],
    spam: bool,
    ham: bool,
    forget: bool,
    user: str | None,
    moved_to: str,
    socket: Path | None,
    spool: Path | None,
) -> None:
    """Give a lesson, which takes effect at once.

    A SOURCE is a message file, a folder of them, a Maildir, an mbox (also compressed), or -.
    """
    if spam + ham + forget != 1:
        raise MailsiftError("give one of --spam, --ham and --forget")
    # An unset variable in a script must not turn one user's lesson into the whole site's.
    if user is not None and not (user.strip() and user.isprintable() and len(user) <= LONGEST_USER):
        raise MailsiftError(f"--user: {user!r} is not an address")
    if socket and not user:
        raise MailsiftError("--socket needs --user: only the admin gives lessons for the site")
    if spool and not socket:
        raise MailsiftError("--spool needs --socket")
    if moved_to and not ham:
        raise MailsiftError("--moved-to needs --ham")
    if not is_for_good_mail(moved_to):
        click.echo(printable(f"no lesson, as {moved_to} is not a folder for good mail"))
        return
    lesson, label = None if forget else spam, "spam" if spam else "ham"
    with Sources() as reader, _teacher(setup, socket, spool, lesson, user or "") as teach:
        for name, raw in reader.each(sources):
            outcome, before, after, caveat = teach(raw)
            receipt = _RECEIPTS[outcome].format(label=label, before=before, after=after)
            click.echo(printable(f"{receipt}  {name}"))
            if caveat:
                click.echo(printable(f"    {caveat}"))
        for line in reader.skipped.lines():
            warn(f"skipped {line}")


@contextlib.contextmanager
def _teacher(
    setup: Setup, socket: Path | None, spool: Path | None, spam: bool | None, user: str
) -> Iterator[Teach]:
    if socket:
        from ..service.lesson_socket import hand_in
        from ..service.lesson_spool import leave

        def through_socket(raw: bytes) -> tuple[str, float, float, str]:
            # The spool goes first, so that no lesson overtakes one that waits there.
            if spool:
                try:
                    leave(spool, raw, spam, user)
                    return "spooled", 0.0, 0.0, ""
                except FileNotFoundError:
                    pass  # a site may do without one, and `doctor` tells of it
                except OSError as error:
                    warn(f"{spool}: {error.strerror}; trying the socket")
            answer = hand_in(socket, raw, spam, user)
            return answer.outcome, answer.before, answer.after, answer.caveat

        yield through_socket
        return
    from ..learning.teacher import Teacher
    from ..store.access import Access
    from ..store.database import Store

    pipeline, teacher = setup.pipeline(), None

    def teach(raw: bytes, store: Store) -> tuple[str, float, float, str]:
        nonlocal teacher
        teacher = Teacher.reusing(teacher, store, pipeline)
        return teacher.teach(raw, spam, user, "learn")[:4]

    with contextlib.closing(Access(wait=10.0, deadline=30.0)) as access:
        yield lambda raw: access.deposit(pipeline.config, partial(teach, raw))
        warn(access.away)
