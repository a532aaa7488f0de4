"""The report of `diagnose`: the conclusion first, then the evidence for it."""

from collections.abc import Sequence

from ..curves import Point
from ..diagnosis import Diagnosis
from ..mistakes import Mistake, MistakeCount, by_cue, by_kind
from .blocks import Figure, Plot, Report, Section, Series, Table, Text, worth_drawing
from .words import set_apart

_MOST_LISTED = 200  # messages in one table; JSON has them all
_TOLD = 3
_CLASS = {False: "ham", True: "spam"}


def diagnosis_report(found: Diagnosis) -> Report:
    parts = (_conclusion, _curves, _groups, _mistakes, _labels, _drift)
    return Report("Diagnosis", [section for part in parts if (section := part(found))])


def _conclusion(found: Diagnosis) -> Section:
    now, interval = found.curves.current, found.dev_interval
    dev = now.dev
    blocks: list[Figure | Text] = [
        Figure("Train error", f"{now.train_error:.4f}", f"{now.messages:,} messages"),
        Figure(
            "Dev error",
            f"{dev.weighted_error:.4f}",
            f"95%: {interval[0]:.4f} to {interval[1]:.4f}" if interval else "",
        ),
        Figure(
            "Dev mistakes",
            f"{len(found.mistakes):,} of {dev.messages:,}",
            f"{dev.false_positives:,} ham tagged, {dev.false_negatives:,} spam missed",
        ),
        Text(found.conclusion.finding, "conclusion"),
        *map(Text, found.conclusion.advice),
    ]
    if found.drifted:
        changed = "; ".join(shift.measure for shift in found.shifts if shift.drifted)
        warning = (
            f"Recent mail no longer resembles the dev set ({changed}). These findings may not "
            "hold for it: label new mail, and train again."
        )
        blocks.append(Text(warning, "warning"))
    return Section("Conclusion", blocks)


def _curve(
    title: str, axis: str, x: Sequence[float], points: list[Point], now: float
) -> list[Plot | Table | Text]:
    train = [point.train_error for point in points]
    dev = [point.dev.weighted_error for point in points]
    series = [Series("train", x, train, "points"), Series("dev", x, dev, "points")]
    rows = [[f"{at:,.7g}", f"{a:.4f}", f"{b:.4f}"] for at, a, b in zip(x, train, dev, strict=True)]
    return [
        *worth_drawing(Plot(title, axis, "Weighted error", series, [("now", now)], log_x=True)),
        Table([axis, "Train error", "Dev error"], rows),
    ]


def _curves(found: Diagnosis) -> Section:
    _, now, by_amount, by_strength = found.curves
    amounts = [point.messages for point in by_amount]
    strengths = [point.regularisation for point in by_strength]
    return Section(
        "Curves",
        [
            *_curve("Learning curve", "Messages", amounts, by_amount, now.messages),
            *_curve(
                "Regularisation curve", "Regularisation", strengths, by_strength, now.regularisation
            ),
        ],
    )


def _groups(found: Diagnosis) -> Section | None:
    if not found.mistakes:
        return None
    total = found.curves.current.dev.cost

    def saving(tally: MistakeCount) -> str:
        return f"{tally.saving:,.7g} ({tally.saving / total:.0%})"

    kinds = [
        [one.name, f"{one.missed + one.tagged:,}", f"{one.automatic:,}", saving(one)]
        for one in by_kind(found.mistakes)
        if one.saving
    ]
    cues = [
        [one.name, f"{one.missed:,}", f"{one.tagged:,}", saving(one)]
        for one in by_cue(found.mistakes)
    ]
    return Section(
        "What mending each group would save",
        [
            Table(["Kind", "Mistakes", "Kind is automatic", "Cost saved"], kinds),
            Table(["Cue", "Spam missed", "Ham tagged", "Cost saved"], cues),
            Text("A message can show several cues. An automatic kind is a guess from its words."),
        ],
    )


def _mistake_row(mistake: Mistake) -> list[str]:
    kind = mistake.kind + " (automatic)" * mistake.automatic
    reasons = "; ".join(
        f"{reason.points:+.1f} {set_apart(reason.text)}" for reason in mistake.reasons
    )
    return [
        f"{mistake.cost:g}",
        f"{mistake.score:.1f}",
        ", ".join([kind, *mistake.cues]),
        mistake.subject,
        mistake.source,
        reasons,
    ]


def _listing(columns: list[str], rows: list[list[str]], brief: int) -> list[Table | Text]:
    table = Table(columns, rows[:_MOST_LISTED], brief)
    if len(rows) <= _MOST_LISTED:
        return [table]
    return [table, Text(f"The report lists {_MOST_LISTED} of {len(rows):,}; --json has them all.")]


def _mistakes(found: Diagnosis) -> Section | None:
    if not found.mistakes:
        return None
    columns = ["Cost", "Score", "Kind and cues", "Subject", "Source", "What misled the model"]
    rows = list(map(_mistake_row, found.mistakes))
    # The table is too wide for a terminal, so there the first few are told in sentences.
    dearest = [
        Text(
            f"Cost {cost}, score {score}, {kind}: {set_apart(subject)} ({set_apart(source)}). "
            f"Misled by: {reasons}.",
            "terminal",
        )
        for cost, score, kind, subject, source, reasons in rows[:_TOLD]
    ]
    return Section(
        f"Mistakes on dev at threshold {found.threshold:g}, dearest first",
        [*dearest, *_listing(columns, rows, 0)],
    )


def _labels(found: Diagnosis) -> Section:
    title = "Likely wrong labels"
    if not found.suspects:
        return Section(title, [Text("None found in the train and dev mail.")])
    rows = [[_CLASS[one.spam], one.subject, one.source] for one in found.suspects]
    note = Text("A model that had not seen these is sure of the other class. Read them first.")
    return Section(title, [note, *_listing(["Labelled", "Subject", "Source"], rows, 5)])


def _drift(found: Diagnosis) -> Section:
    rows = [
        [one.measure, f"{one.dev:.2f}", f"{one.recent:.2f}", f"{one.distance:.2f}"]
        for one in found.shifts
    ]
    finding = "differ clearly" if found.drifted else "show no clear difference"
    return Section(
        "Recent mail",
        [
            Text(f"The latest {len(found.parts.test):,} messages {finding} from the dev set."),
            Table(["Measure", "Dev mean", "Recent mean", "Distance"], rows, 3 * found.drifted),
        ],
    )
