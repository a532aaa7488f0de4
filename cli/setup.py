"""`mailsift setup`: connect the mail server, or give the snippets for doing it by hand."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..config.file import find_config
from ..errors import MailsiftError
from ..mail.printable import printable
from .common import FILE, Setup, setup_options

if TYPE_CHECKING:
    from ..admin.snippets import Installation

TARGETS = ("postfix", "exim", "dovecot", "systemd", "thunderbird")


@click.command()
@setup_options
@click.argument("target", type=click.Choice(TARGETS, case_sensitive=False), required=False)
@click.option("--apply", is_flag=True, help="Connect this machine's Postfix and Dovecot.")
@click.option("--shadow", is_flag=True, help="Connect it as a trial, beside the present filter.")
@click.option("--recall", is_flag=True, help="With --apply: recall waves of spam from inboxes.")
@click.option("--digest", is_flag=True, help="With --apply: send users a daily digest.")
@click.option("--undo", is_flag=True, help="Take back what --apply did.")
@click.option("--yes", is_flag=True, help="With --apply or --undo: ask nothing.")
@click.option("--write", "folder", type=FILE, metavar="DIR", help="Save the files in this folder.")
@click.option("--force", is_flag=True, help="When writing, replace files that differ.")
@click.option("--install", is_flag=True, help="For thunderbird: install for this user.")
def setup(
    given: Setup,
    target: str | None,
    apply: bool,
    undo: bool,
    yes: bool,
    folder: Path | None,
    force: bool,
    install: bool,
    **wishes: bool,
) -> None:
    """Connect Postfix and Dovecot with --apply, or print the snippets for one program.

    --apply shows its plan and asks first. The snippets hold the addresses in your settings, and
    nothing is changed without --write. For thunderbird it lists the files of the add-on and its
    host, which --install writes.
    """
    if target is None and not (folder or force or install):
        _connect(given, apply or wishes["shadow"], undo, yes, wishes)
    elif target is None or apply or undo or yes or any(wishes.values()):
        raise MailsiftError("either name a program to get its snippets, or use --apply or --undo")
    else:
        _snippets(given, target, folder, force, install)


def _connect(given: Setup, apply: bool, undo: bool, yes: bool, wishes: dict[str, bool]) -> None:
    if apply == undo:
        raise MailsiftError(f"give --apply, --undo, or one of {', '.join(TARGETS)}")
    if wishes["shadow"] and (wishes["recall"] or wishes["digest"]):
        raise MailsiftError("a trial with --shadow moves no mail, and sends no digest")
    from ..admin.connect.plan import Wishes
    from . import connect

    if undo:  # also if the settings no longer load
        connect.take_back(find_config(given.config_file), yes)
    else:
        connect.apply(_installation(given), Wishes(**wishes), yes)


def _installation(given: Setup) -> "Installation":
    from ..admin.snippets import Installation

    config_file = find_config(given.config_file)
    return Installation(
        given.config(),
        config_file and config_file.absolute(),
        given.model_file and given.model_file.absolute(),
        Path(sys.argv[0]).absolute(),
    )


def _snippets(given: Setup, target: str, folder: Path | None, force: bool, install: bool) -> None:
    if target == "thunderbird":
        _thunderbird(given, folder, force, install)
        return
    if install:
        raise MailsiftError(f"--install is for thunderbird; for {target}, use --write DIR")
    from ..admin import snippets

    if force and folder is None:
        raise MailsiftError("--force needs --write DIR")
    files, notes = getattr(snippets, target)(_installation(given))
    if folder is not None:
        _write({folder / name: text.encode() for name, text in files.items()}, force)
    elif len(files) == 1:
        click.echo("".join(files.values()), nl=False)
    else:
        click.echo("\n".join(f"# ==> {name} <==\n{text}" for name, text in files.items()), nl=False)
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)


def _thunderbird(given: Setup, folder: Path | None, force: bool, install: bool) -> None:
    from ..admin import thunderbird

    if force and not (install or folder):
        raise MailsiftError("--force needs --install or --write DIR")
    place = (folder or thunderbird.home_folder()).absolute()
    wanted = thunderbird.files(given.config_file, given.model_file, place)
    if not (install or folder):
        for path in wanted:
            click.echo(f"would write {printable(str(path))}")
        click.echo("Nothing was changed. To go ahead, add --install.")
        return
    _write(wanted, force)
    click.echo(
        "In Thunderbird, open Add-ons and Themes, choose Install Add-on From File under the gear, "
        f"and pick {printable(str(place / thunderbird.XPI))}"
    )


def _write(wanted: dict[Path, bytes], force: bool) -> None:
    """Every file is looked at before the first is written."""
    same = {path for path, data in wanted.items() if path.exists() and path.read_bytes() == data}
    differing = [str(path) for path in wanted if path.exists() and path not in same]
    if differing and not force:
        names = ", ".join(differing)
        raise MailsiftError(f"nothing written, as it would change {names}; --force allows that")
    for path, data in wanted.items():
        if path not in same:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            if data.startswith(b"#!"):
                path.chmod(0o755)
        click.echo(f"{'unchanged' if path in same else 'wrote'} {printable(str(path))}")
