"""What `compare` found, as a report and as JSON."""

from typing import Any

import msgspec

from ...mail.old_verdicts import FILTERS
from ..comparison import Comparison, Side
from .blocks import Figure, Plot, Report, Section, Series, Table, Text, worth_drawing
from .words import counted

_MOST_LISTED = 200
_UNCORRECTED = (
    "Uncorrected folders favour the old filter: a mistake of its own that nobody moved counts as "
    "right, and counts against mailsift where mailsift disagrees."
)


def as_data(found: Comparison) -> dict[str, Any]:
    def side(results: Side) -> dict[str, Any]:
        figures = msgspec.structs.asdict(results.metrics)
        del figures["auc"]  # verdicts alone give no ranking
        return figures | {"intervals": results.intervals}

    return {
        "filter": found.filter,
        "trained_on": found.trained_on,
        "without_verdict": found.without_verdict,
        "threshold": found.threshold,
        "old": side(found.old),
        "mailsift": side(found.new),
        "tag_nothing_cost": found.tag_nothing,
        "saving": found.old.metrics.weighted_error - found.new.metrics.weighted_error,
        "saving_interval": found.saving,
        "winner": _winner(found),
        "mistakes": [mistake._asdict() for mistake in found.mistakes],
        "notes": _caveats(found),
    }


def as_report(found: Comparison) -> Report:
    name, judged = FILTERS[found.filter], found.old.metrics
    sides = {name: found.old, "mailsift": found.new}
    summary: list[Figure | Text] = [
        Text(
            f"Trained on the older {found.trained_on:,} messages. Both filters are judged on the "
            f"newer {counted(judged.ham, 'good message')} and {counted(judged.spam, 'spam')}."
        ),
        *(Figure(f"Cost with {who}", _amount(side.metrics.cost)) for who, side in sides.items()),
        Figure("Cost with no filter", _amount(found.tag_nothing)),
        Text(_conclusion(found), "conclusion"),
        *(Text(caveat, "warning") for caveat in _caveats(found)),
    ]
    labels = ["Good mail tagged", "Spam missed", "Precision", "Recall", "F1", "Weighted error"]
    rows = list(zip(labels, _column(found.old), _column(found.new), strict=True))
    totals = [
        Series(who, range(judged.messages + 1), [0.0, *side.losses.cumsum()])
        for who, side in sides.items()
    ]
    side_by_side: list[Table | Plot | Text] = [
        Table(["With 95% intervals", *sides], rows),
        *worth_drawing(Plot("Cost as the mail came in", "Newer messages", "Cost so far", totals)),
    ]
    return Report(
        f"mailsift beside {name}",
        [
            Section("Result", summary),
            Section("Side by side", side_by_side),
            _mistakes(found, f"Only {name} was wrong", [found.filter]),
            _mistakes(found, "Only mailsift was wrong", ["mailsift"]),
            _mistakes(found, "Both were wrong: check the label", [found.filter, "mailsift"]),
        ],
    )


def _winner(found: Comparison) -> str | None:
    low, high = found.saving
    return "mailsift" if low > 0 else found.filter if high < 0 else None


def _conclusion(found: Comparison) -> str:
    name = FILTERS[found.filter]
    low, high = (1000 * end for end in found.saving)
    saving = 1000 * (found.old.metrics.weighted_error - found.new.metrics.weighted_error)
    verdict = {
        "mailsift": f"mailsift does better than {name} on this mail.",
        found.filter: f"{name} does better than mailsift on this mail.",
        None: "This mail does not show that either filter is better.",
    }[_winner(found)]
    return (
        f"{verdict} Switching changes the cost of 1,000 messages by {0 - saving:+,.1f} "
        f"(95% interval {-high:+,.1f} to {-low:+,.1f})."
    )


def _caveats(found: Comparison) -> list[str]:
    name, notes = FILTERS[found.filter], [_UNCORRECTED]
    if not found.old.metrics.cost:
        notes.append(f"{name} made no mistake at all, as it would if nobody corrects it.")
    if found.filter == "rspamd":
        notes.append(
            "Mail with no mark counts as passed by Rspamd, which by default marks only spam. "
            "What it rejected is not in the mailbox, so it gets neither credit nor blame for that."
        )
    if found.filter == "bogofilter":
        notes.append("Mail that bogofilter was unsure of counts as passed.")
    if found.without_verdict:
        notes.append(f"Newer messages left out for lack of a verdict: {found.without_verdict:,}.")
    return notes


def _amount(cost: float) -> str:
    return f"{round(cost, 2):,.10g}"


def _column(side: Side) -> list[str]:
    def ranged(name: str, form: str) -> str:
        value, interval = getattr(side.metrics, name), side.intervals[name]
        if value is None or interval is None:
            return "-"
        return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})"

    return [
        f"{side.metrics.false_positives:,}",
        f"{side.metrics.false_negatives:,}",
        *(ranged(name, ".1%") for name in ("precision", "recall", "f1")),
        ranged("weighted_error", ".4f"),
    ]


def _mistakes(found: Comparison, title: str, wrong: list[str]) -> Section:
    rows = [
        [
            mistake.subject or "(no subject)",
            "spam missed" if mistake.spam else "good mail tagged",
            _amount(mistake.cost),
            f"{mistake.score:.1f}",
            mistake.source,
        ]
        for mistake in found.mistakes
        if mistake.wrong == wrong
    ]
    columns = ["Subject", "Mistake", "Cost", "Our score", "Source"]
    blocks: list[Table | Text] = [Table(columns, rows[:_MOST_LISTED], brief=3)] if rows else []
    if len(rows) > _MOST_LISTED:
        blocks.append(Text(f"The report lists the {_MOST_LISTED} dearest; --json lists all."))
    return Section(f"{title} ({len(rows):,})", blocks)
