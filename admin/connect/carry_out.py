"""Carries out a plan, or takes one back. At each moment between two steps, mail flows.

mailsift is readied first, then Dovecot, and Postfix is switched only once both have answered.
Undoing goes the other way.
"""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from ...config.file import load_config
from ...config.settings import Config
from ...errors import MailsiftError
from ...files import make_folder, write_atomically
from .. import probes
from ..programs import find, run
from ..server_checkup import PATIENCE, examine_entrance
from ..snippets import spool_command
from .plan import Plan
from .record import NAME, Change, Record, content, has_settings, read_record, reverted, write_record
from .survey import SERVICE, is_enabled, is_running

PROGRAMS = ("postfix", "dovecot", "mailsift")


def install(packages: list[str]) -> None:
    if not find("apt-get"):
        raise MailsiftError(f"install your system's packages for {' and '.join(packages)} first")
    run("apt-get", "install", "--yes", "--option=Dpkg::Options::=--force-confold", *packages)


def carry_out(plan: Plan, file: Path) -> Iterator[str]:
    """`file` holds our settings. Yields what the admin should hear."""
    record_file = file.with_name(NAME)
    earlier, record, this_run = content(record_file), read_record(record_file), Record()
    for program in PROGRAMS:
        for path, data in getattr(plan, program).items():
            last = getattr(record, program).get(str(path))
            yield from _set_aside(path, last)
            before = reverted(path, last) if last else content(path)
            getattr(record, program)[str(path)] = Change(before, data)
    new_units = [unit for unit in plan.units if not is_enabled(unit)]
    record.units += [unit for unit in new_units if unit not in record.units]
    write_record(record_file, record)  # first, so that --undo also follows a crash

    def write(program: str) -> None:
        for path, data in getattr(plan, program).items():
            getattr(this_run, program)[str(path)] = Change(content(path), data)
            _write(path, data)

    try:
        for copy, source in plan.keys.items():
            write_atomically(copy, source.read_bytes())  # the state folder's owner gets it
            copy.chmod(0o600)
        write("mailsift")
        this_run.units = new_units
        config = _start_mailsift(plan, file)
        write("dovecot")
        _start_dovecot(plan, config)
        write("postfix")
        if plan.postfix:
            run("postfix", "reload")
    except BaseException as error:
        yield from _put_back(this_run)
        write_atomically(record_file, earlier) if earlier else record_file.unlink()
        if isinstance(error, MailsiftError | OSError):
            raise MailsiftError(f"{error}. All was put back, and mail flows as before") from None
        raise


def undo(file: Path) -> Iterator[str]:
    record_file = file.with_name(NAME)
    yield from _put_back(read_record(record_file))
    record_file.unlink()


def _start_mailsift(plan: Plan, file: Path) -> Config:
    config = load_config(file)
    if config.learning.socket and not Path(config.learning.spool).is_dir():
        run(*shlex.split(spool_command(config)))
    if plan.mailsift:
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", SERVICE)
    if plan.units:
        run("systemctl", "enable", "--now", *plan.units)
    if (milter := examine_entrance(config, "milter", None)).status != "ok":
        raise MailsiftError(f"the milter does not work: {milter.detail}")
    return config


def _start_dovecot(plan: Plan, config: Config) -> None:
    if plan.dovecot:
        run("doveconf", "-n")
        run("systemctl", "restart", "dovecot")
    # Only now: sievec takes the settings from the running Dovecot.
    for script in (path for path in plan.dovecot if path.suffix == ".sieve"):
        run("sievec", script)
    if config.delivery and (plan.dovecot or plan.postfix):
        with probes.mail_session(config.delivery.relay, 4 * PATIENCE, lmtp=True) as client:
            client.mail("")
            code, text = client.rcpt(plan.witness) if plan.witness else (250, b"")
        if code != 250:
            said = text.decode(errors="replace")
            raise MailsiftError(f"Dovecot takes no mail for {plan.witness}: {code} {said}")


def _put_back(record: Record) -> Iterator[str]:
    for program in PROGRAMS:
        changes: dict[str, Change] = getattr(record, program)
        for name, change in reversed(changes.items()):
            path = Path(name)
            if change.before is None:
                yield from _set_aside(path, change)
            _write(path, reverted(path, change))
        if changes and program == "postfix":
            with contextlib.suppress(MailsiftError):  # it is stopped
                run("postfix", "reload")
        elif changes and program == "dovecot":
            run("systemctl", "restart", "dovecot")
    if record.units:
        run("systemctl", "disable", "--now", *record.units)
    if record.mailsift:
        run("systemctl", "daemon-reload")
        if is_running(SERVICE) or is_enabled(SERVICE):
            run("systemctl", "restart", SERVICE)


def _set_aside(path: Path, change: Change | None) -> Iterator[str]:
    """Saves what the admin has made of a file of ours, before we replace or remove it."""
    now = content(path)
    if change and now not in (None, change.after, change.before) and not has_settings(path):
        saved = path.with_name(f"{path.name}.saved")
        write_atomically(saved, path.read_bytes())
        yield f"Your changes to {path} are in {saved}."


def _write(path: Path, data: bytes | None) -> None:
    if data is not None and data != content(path):
        make_folder(path.parent)
        write_atomically(path, data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
    elif data is None:
        path.unlink(missing_ok=True)
        if path.suffix == ".sieve":
            path.with_suffix(".svbin").unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # others have files there
            path.parent.rmdir()
