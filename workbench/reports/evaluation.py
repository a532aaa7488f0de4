"""The report of `evaluate`, and the pieces of it that `tune` shows too."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ...config.settings import Decision
from ...model.scale import probability_of
from ..intervals import Interval
from ..metrics import Metrics
from ..scored import Assessment, KnownMail, Scored, Slicing, shortfalls
from ..sweep import Sweep, sweep
from .blocks import Figure, Plot, Report, Section, Series, Table, Text, worth_drawing
from .words import counted

RATIOS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_positive_rate": "False-positive rate",
}
_LEAST_PLOTTED = 20  # messages
_BRIEF_SLICES = 4
_WINDOW = 12  # points on either side of the threshold that the cost plot shows
_LEAST_IN_BIN = 5


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.4f} to {interval[1]:.4f}"


def evaluation_report(
    mail: Sequence[Scored],
    result: Assessment,
    slices: dict[str, Slicing],
    known: KnownMail,
    threshold: float,
    decision: Decision,
) -> Report:
    note = Text("The dearest slices come first. In the average, each slice counts the same.")
    tables = [_slice_table(key, slicing) for key, slicing in slices.items()]
    return Report(
        "How good the filter is",
        [
            Section("Result", _result(result, known, threshold, decision)),
            Section("Plots", _plots(mail, result.metrics, threshold, decision)),
            Section("Slices", [note, *tables]),
        ],
    )


def _plots(
    mail: Sequence[Scored], metrics: Metrics, threshold: float, decision: Decision
) -> list[Plot | Text]:
    if len(mail) < _LEAST_PLOTTED:
        return [Text(f"Too little mail to plot: that takes {_LEAST_PLOTTED} messages.", "page")]
    scores = _histograms(mail, threshold)
    if not (metrics.ham and metrics.spam):
        return [*worth_drawing(scores), Text("The other plots need both ham and spam.", "page")]
    swept = sweep(mail, decision)
    cost = cost_plot(swept, [("threshold", threshold)])
    return worth_drawing(precision_plot(swept), cost, scores, _calibration(mail))


def _standing(result: Assessment) -> str:
    ours, (low, high) = result.metrics, result.gain
    if not ours.spam:
        tagged = f"{ours.false_positives:,} of {ours.ham:,} tagged"
        return f"This is all good mail ({tagged}), so it does not show how much spam is caught."
    if not ours.ham:
        caught = f"{ours.true_positives:,} of {ours.spam:,} caught"
        return f"This is all spam ({caught}), so it does not show how much good mail is tagged."
    standing = (
        "better than" if low > 0 else "worse than" if high < 0 else "not shown to differ from"
    )
    return f"On this mail the filter is {standing} tagging nothing."


def _result(
    result: Assessment, known: KnownMail, threshold: float, decision: Decision
) -> list[Figure | Text | Table]:
    ours, nothing = result.metrics, result.tag_nothing
    headline = [
        Figure(
            "Weighted error",
            number(ours.weighted_error),
            f"95%: {span(result.intervals['weighted_error'])}",
        ),
        Figure("Tag nothing", number(nothing.weighted_error), "the error without a filter"),
        Figure("Messages", f"{ours.messages:,}", f"{ours.ham:,} ham, {ours.spam:,} spam"),
        Figure("Threshold", f"{threshold:.2f}"),
    ]
    if result.live_weighted_error is not None:
        share = f"weighted error at {100 * (decision.spam_share or 0):g}% spam"
        headline.append(Figure("In live mail", number(result.live_weighted_error), share))
    confusion = [
        ["Spam", f"{ours.true_positives:,}", f"{ours.false_negatives:,}"],
        ["Good mail", f"{ours.false_positives:,}", f"{ours.true_negatives:,}"],
    ]
    figures = [
        [
            label,
            number(getattr(ours, key)),
            span(result.intervals[key]),
            number(getattr(nothing, key)),
        ]
        for key, label in RATIOS.items()
    ]
    figures += [
        ["Accuracy", number(ours.accuracy), "", number(nothing.accuracy)],
        ["AUC", number(ours.auc), "", number(nothing.auc)],
        ["Cost", f"{ours.cost:,.10g}", "", f"{nothing.cost:,.10g}"],
    ]
    return [
        *headline,
        Text(_standing(result), "conclusion"),
        *on_known_mail(known),
        Table(["Truly", "Tagged", "Let through"], confusion),
        Table(["Measure", "Filter", "95% interval", "Tag nothing"], figures),
        *(Text(warning, "warning") for warning in too_small(ours)),
    ]


def on_known_mail(known: KnownMail) -> list[Text]:
    """What was done about mail that is not new to the filter, and how far it may flatter."""
    held_out, left_out, lessons = (counted(count, "message") for count in known[:3])
    notes = [
        Text(f"Held-out scores stand in for {held_out} that the model was trained on."),
        Text(f"Left out, because the model was trained on such mail: {left_out}.", "warning"),
        Text(
            f"The figures flatter the filter: it is right about {lessons} only because it was "
            "given that very mail as a lesson.",
            "warning",
        ),
        Text(
            "The model's file does not say which mail it was trained on. If any of that is here, "
            "the figures flatter the filter.",
            "warning",
        ),
    ]
    return list(compress(notes, (*known[:3], not known.recorded)))


def too_small(metrics: Metrics) -> list[str]:
    return [
        f"Too little mail to {claim}: that takes {need:,} {of}, and this mail has {have:,}."
        for claim, of, have, need in shortfalls(metrics)
    ]


def _slice_table(key: str, slicing: Slicing) -> Table:
    rows = [
        [
            value,
            f"{metrics.messages:,}",
            f"{metrics.false_positives:,}",
            f"{metrics.false_negatives:,}",
            number(metrics.weighted_error),
            span(interval),
        ]
        for value, metrics, interval in slicing.slices
    ]
    average = [f"Average of {len(slicing.slices):,}", "", "", "", number(slicing.average), ""]
    heads = [key.capitalize(), "Mail", "Ham tagged", "Missed", "Error", "95% interval"]
    return Table(heads, [average, *rows], brief=(1 + _BRIEF_SLICES) * (len(rows) > 1))


def precision_plot(swept: Sweep) -> Plot:
    known = np.isfinite(swept.precision + swept.recall)
    curve = Series("Filter", swept.recall[known].tolist(), swept.precision[known].tolist())
    return Plot("Precision against recall", "Recall", "Precision", [curve])


def cost_plot(swept: Sweep, marks: Sequence[tuple[str, float]]) -> Plot:
    places = [place for _, place in marks]
    near = (swept.cuts >= min(places) - _WINDOW) & (swept.cuts <= max(places) + _WINDOW)
    curve = Series("Filter", swept.cuts[near].tolist(), swept.weighted_error[near].tolist())
    return Plot("Cost against threshold", "Threshold", "Weighted error", [curve], marks)


def _labels_and_scores(mail: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([one.spam for one in mail], bool), np.array([one.score for one in mail])


def _histograms(mail: Sequence[Scored], threshold: float) -> Plot:
    spam, scores = _labels_and_scores(mail)
    scores = scores.clip(*np.quantile(scores, (0.005, 0.995)))
    # With the threshold in range, so that a distant one does not thin the bars to nothing.
    edges = np.histogram_bin_edges(np.append(scores, threshold), 40)
    middles = ((edges[:-1] + edges[1:]) / 2).tolist()
    series = [
        Series(label, middles, np.histogram(scores[members], edges)[0].tolist(), "bars")
        for label, members in (("Good mail", ~spam), ("Spam", spam))
        if members.any()
    ]
    return Plot("Scores", "Score", "Messages", series, [("threshold", threshold)], log_y=True)


def _calibration(mail: Sequence[Scored]) -> Plot:
    spam, scores = _labels_and_scores(mail)
    said = np.array([probability_of(score) for score in scores.tolist()])
    tenth = np.minimum((said * 10).astype(int), 9)
    bins = [tenth == full for full in np.flatnonzero(np.bincount(tenth) >= _LEAST_IN_BIN)]
    x, y = ([float(values[members].mean()) for members in bins] for values in (said, spam))
    series = [Series("Filter", x, y, "points"), Series("Ideal", [0, 1], [0, 1], "guide")]
    return Plot("Calibration", "Stated probability of spam", "Share that is spam", series)
