"""Prints the manual page mailsift(1), from the commands' own help."""

import inspect
from collections.abc import Iterator
from importlib.metadata import version

import click

from mailsift.cli.main import cli

ENDING = r""".SH EXIT STATUS
0 for success, 1 if \fBcheck\fR found spam, and 2 for an error.
.SH FILES
.TP
.I /etc/mailsift/mailsift.toml
The settings.
.TP
.I /var/lib/mailsift
The model, the store and the keys.
.SH SEE ALSO
The guides and the reference, in \fI/usr/share/doc/mailsift\fR."""


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(ga")
    text = "".join(each if each.isascii() else rf"\[u{ord(each):04X}]" for each in text)
    return "\n".join(rf"\&{line}" if line.startswith(".") else line for line in text.splitlines())


def described(context: click.Context) -> Iterator[str]:
    command = context.command
    for paragraph in inspect.cleandoc(command.help or "").partition("\f")[0].split("\n\n"):
        if paragraph.startswith("\b"):  # click's mark for lines that must not be joined
            yield f".PP\n.nf\n{escaped(paragraph[1:].lstrip(chr(10)))}\n.fi"
        else:
            yield f".PP\n{escaped(paragraph)}"
    # Every command has --help, which is told once.
    for parameter in command.params if context.parent else command.get_params(context):
        if record := parameter.get_help_record(context):
            yield f".TP\n\\fB{escaped(record[0])}\\fR\n{escaped(record[1])}"


def usage(context: click.Context) -> str:
    pieces = " ".join(context.command.collect_usage_pieces(context))
    return rf"\fB{context.command_path}\fR {escaped(pieces)}"


def subcommands(parent: click.Context) -> Iterator[str]:
    if isinstance(group := parent.command, click.Group):
        for name in group.list_commands(parent):
            if (command := group.get_command(parent, name)) and not command.hidden:
                context = click.Context(command, parent, name)
                yield f".SS {name if parent.parent is None else f'{parent.info_name} {name}'}"
                yield usage(context)
                yield from described(context)
                yield from subcommands(context)


def main() -> None:
    top = click.Context(cli, info_name="mailsift", **cli.context_settings)
    print(f'.TH MAILSIFT 1 "" "mailsift {version("mailsift")}" "User Commands"')
    print(".SH NAME", r"mailsift \- learning spam filter", ".SH SYNOPSIS", usage(top), sep="\n")
    print(".SH DESCRIPTION", *described(top), ".SH COMMANDS", *subcommands(top), ENDING, sep="\n")


if __name__ == "__main__":
    main()
