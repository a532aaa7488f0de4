"""A report in short, as plain text: no plots, the first rows of each table, no escape sequences."""

import itertools
import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from ...mail.printable import printable
from .blocks import Figure, Report, Section, Table, Text
from .layout import numeric_columns
from .words import set_apart

_WIDEST = 100
_NARROWEST = 16  # a column of text is never folded to less
_BREAK = re.compile(r"(?<=[ /=])|(?<=[a-z]\.)(?=[a-z])")


def as_text(report: Report) -> str:
    width = min(max(shutil.get_terminal_size((_WIDEST, 24)).columns, 40), _WIDEST)
    facts = [_wrapped(Text(f"{label}: {fact}"), width - 2) for label, fact in report.about]
    parts = ["\n".join([printable(report.title), *(textwrap.indent(f, "  ") for f in facts)])]
    for section in report.sections:
        if body := "\n\n".join(_paragraphs(section, width - 2)):
            parts.append(f"{printable(section.title)}\n{textwrap.indent(body, '  ')}".lstrip("\n"))
    return "\n\n".join(parts)


def _paragraphs(section: Section, width: int) -> Iterator[str]:
    for _, run in itertools.groupby(section.blocks, type):
        blocks = list(run)
        if figures := [block for block in blocks if isinstance(block, Figure)]:
            yield _aligned([list(map(printable, row)) for row in figures], [False, True, False])
        if texts := [block for block in blocks if isinstance(block, Text) and block.tone != "page"]:
            yield "\n".join(_wrapped(text, width) for text in texts)
        for block in blocks:
            if isinstance(block, Table) and block.brief and block.rows:
                yield _table(block, width)


def _wrapped(block: Text, width: int) -> str:
    if block.tone == "command":  # on one line, to be pasted
        return f"  {printable(block.text)}"
    text = ("Warning: " if block.tone == "warning" else "") + printable(block.text)
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def _table(table: Table, width: int) -> str:
    rows = [list(map(printable, row)) for row in (table.columns, *table.rows[: table.brief])]
    text = _aligned(rows, numeric_columns(table), width)
    hidden = len(table.rows) - table.brief
    return f"{text}\n... and {hidden:,} more in the report (--report FILE)" if hidden > 0 else text


def _aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool], width: int = 0) -> str:
    """Columns side by side. To fit a `width`, headings and the widest text are folded."""
    sizes = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    room = width - 2 * (len(sizes) - 1)
    if width and sum(sizes) > room:
        heads = [max(head.split() or [""], key=cell_len) for head in rows[0]]
        least = [max(map(cell_len, column)) for column in zip(heads, *rows[1:], strict=True)]
        sizes = [a if keep else b for a, b, keep in zip(least, sizes, numeric, strict=True)]
        for limit in range(max(room, _NARROWEST), _NARROWEST - 1, -1):
            sizes = [s if keep else min(s, limit) for s, keep in zip(sizes, numeric, strict=True)]
            if sum(sizes) <= room:
                break
    lines = (
        line
        for row in rows
        for line in itertools.zip_longest(*map(_folded, row, sizes), fillvalue="")
    )
    return "\n".join("  ".join(map(_cell, line, sizes, numeric)).rstrip() for line in lines)


def _folded(text: str, size: int) -> list[str]:
    """Nothing is cut off, since paths and settings often differ only at their ends."""
    if cell_len(text) <= size:
        return [text]
    lines = [""]
    for word in _BREAK.split(text):
        for piece in [word] if cell_len(word.rstrip()) <= size else word:
            if cell_len((lines[-1] + piece).rstrip()) > size:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def _cell(text: str, size: int, right: bool) -> str:
    padding = " " * (size - cell_len(text))
    return padding + text if right else set_apart(text) + padding
