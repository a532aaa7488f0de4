"""What was skipped, for a report's page. The terminal was told while the mail was read."""

from collections.abc import Mapping

from .blocks import Report, Section, Table, Text
from .words import counted

_MOST_LISTED = 200


def with_skipped(report: Report, causes: Mapping[str, str]) -> Report:
    """`causes` are by the name of a file or folder. The first section warns of them."""
    if not causes:
        return report
    some = counted(len(causes), "file or folder", "files or folders")
    warning = Text(f"The figures leave out {some}: see Skipped mail, below.", "warning")
    rows = [*causes.items()][:_MOST_LISTED]
    if rest := len(causes) - len(rows):
        rows.append((f"and {rest:,} more", ""))
    first, *others = report.sections
    listing = Section("Skipped mail", [Table(["Source", "Why"], rows)])
    first = first._replace(blocks=[*first.blocks, warning])
    return report._replace(sections=[first, *others, listing])
