"""What the terminal and the page agree on about a table."""

import re

from .blocks import Table

# A number, perhaps with a unit or an interval after it, or a sign that there is none.
_NUMBER = re.compile(
    r"(?:[-+−<>]? ?\d(?:[-+−–±\d.,%() \[\]]|to|of|ms|[kKM]B){0,50}|[-–]|n/a|undefined|)"
)
_BREAK = re.compile(r" |(?<=[a-z]-)(?=[a-z])")  # where a browser may end a line
LONG_CELL = 24  # characters, past which text may break anywhere
_LONG_COLUMN = 15  # the least width of a column with such text, in characters
_PHONE = 34  # characters across a table at 360 px, in a wide font's bold
_GAP = 1.5  # between columns


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold numbers only, and so are set to the right and kept whole."""
    return [
        all(_NUMBER.fullmatch(row[column]) for row in table.rows)
        for column in range(len(table.columns))
    ]


def too_wide_for_a_phone(table: Table) -> bool:
    """Whether it is too wide even with every line broken. Each row then becomes a card."""

    def least(cell: str, number: bool) -> int:
        if len(cell) > LONG_CELL and not number:
            return _LONG_COLUMN
        return max(map(len, _BREAK.split(cell)))

    numeric = numeric_columns(table)
    columns = zip(zip(table.columns, *table.rows, strict=True), numeric, strict=True)
    width = sum(_GAP + max(least(cell, number) for cell in cells) for cells, number in columns)
    return width > _PHONE or numeric.count(False) > 2
