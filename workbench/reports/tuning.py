"""The report of `tune`."""

import json
from pathlib import Path

from ..intervals import messages_to_show
from ..scored import Assessment, KnownMail
from ..sweep import sweep
from ..tuning import Tuning
from .blocks import Figure, Report, Section, Table, Text, worth_drawing
from .evaluation import RATIOS, cost_plot, number, on_known_mail, precision_plot, span
from .words import counted

_LISTED = 500  # messages; the JSON has them all
_CHANGES = (  # is it spam, its new verdict, and the words for that
    (True, True, "more spam{} caught"),
    (True, False, "more spam{} missed"),
    (False, True, "more good message{} tagged"),
    (False, False, "fewer good message{} tagged"),
)


def tuning_report(
    tuning: Tuning, known: KnownMail | None, written: Path | None, check: str
) -> Report:
    aim = {
        "cost": "for least cost",
        "f1": "for the best F1",
        "recall": f"for most recall with at most {100 * tuning.cap:g}% of good mail tagged",
    }[tuning.goal]
    if share := tuning.decision.spam_share:
        aim += f", at {100 * share:g}% spam"
    if tuning.held_out:
        basis = (
            f"Chosen and measured on the {len(tuning.dev):,} held-out scores in the model file. "
            "They know nothing of lessons, nor of rules, lists and protected names changed since "
            "training, and each is taken to follow the threshold. Give mail to see the real "
            "verdicts, and which messages change."
        )
    else:
        basis = (
            f"Chosen on the earlier {len(tuning.dev):,} messages (dev), and measured on the "
            f"later {tuning.after.metrics.messages:,} (test)."
        )
    before, after = _figures(tuning.before), _figures(tuning.after)
    result: list[Figure | Text | Table] = [
        Figure("Best threshold", f"{tuning.threshold:g}", aim),
        Figure("In force", f"{tuning.current:g}"),
        Text(_change(tuning), "conclusion"),
        Text(basis),
        *(on_known_mail(known) if known else ()),
        Table(["Measure", "In force", "Best"], [[key, before[key], after[key]] for key in before]),
        *(Text(warning, "warning") for warning in _warnings(tuning)),
    ]
    if written:
        result += _saved(tuning.threshold, tuning.decision.threshold, written)
    else:
        result.append(Text("The config is as it was. --write saves the threshold."))
    purpose = "To try it on newer mail:" if tuning.held_out else "To check the figures of Best:"
    result += [Text(purpose), Text(check, "command")]
    swept = sweep(tuning.dev, tuning.decision)
    cuts = {"in force": tuning.current, "best": tuning.threshold}
    marks = [(f"{name} {cut:g}", cut) for name, cut in cuts.items()]
    sections = [Section("Result", result)]
    if tuning.changed and not tuning.held_out:
        sections.append(Section("Verdicts that would change", [_changed(tuning)]))
    sections.append(
        Section("The sweep", worth_drawing(cost_plot(swept, marks), precision_plot(swept)))
    )
    return Report("Tuning the threshold", sections)


def setting_report(threshold: float | str, replaced: float | str, written: Path) -> Report:
    return Report("Setting the threshold", [Section("", _saved(threshold, replaced, written))])


def _saved(threshold: float | str, replaced: float | str, written: Path) -> list[Text]:
    new, old = map(json.dumps, (threshold, replaced))
    told = [Text(f"Wrote decision.threshold = {new} to {written}, in place of {old}.")]
    if replaced == "auto" != threshold:
        fixed = "The threshold no longer follows the costs or a new model."
        told.append(Text(f"{fixed} `mailsift tune --set auto` goes back.", "warning"))
    return told


def _change(tuning: Tuning) -> str:
    parts = [
        f"{count:,} {words.format('s' * (count > 1))}"
        for spam, verdict, words in _CHANGES
        if (count := tuning.turned(spam, verdict))
    ]
    return f"{', '.join(parts)}." if parts else "No verdict would change."


def _figures(result: Assessment) -> dict[str, str]:
    metrics = result.metrics
    rows = {
        "Weighted error": number(metrics.weighted_error),
        "95% interval": span(result.intervals["weighted_error"]),
        "Good mail tagged": f"{metrics.false_positives:,}",
        "Spam missed": f"{metrics.false_negatives:,}",
    } | {label: number(getattr(metrics, key)) for key, label in RATIOS.items()}
    if result.live_weighted_error is not None:
        rows["Weighted error in live mail"] = number(result.live_weighted_error)
    return rows


def _warnings(tuning: Tuning) -> list[str]:
    found = []
    low, high = tuning.difference
    if tuning.changed and high >= 0:
        cause = "The new threshold costs more" if low > 0 else "The change may be chance"
        found.append(f"{cause}: the weighted error moves by {span(tuning.difference)} (95%).")
    if tuning.goal == "recall":
        ham = sum(not one.spam for one in tuning.dev)
        if tuning.cap and ham < (need := messages_to_show(tuning.cap)):
            wanted = counted(need, "good message")
            found.append(f"To vouch for this cap takes {wanted}; this mail has {ham:,}.")
        if (rate := tuning.after.metrics.false_positive_rate or 0) > tuning.cap:
            found.append(f"The cap did not hold on the test part: {rate:.2%} of ham is tagged.")
    return found


def _changed(tuning: Tuning) -> Table:
    rows = [
        [
            one.name,
            one.subject,
            "spam: " * one.spam + one.facets["category"],
            f"{one.score:.1f}",
            "tagged" if one.verdict else "let through",
        ]
        for one in tuning.changed[:_LISTED]
    ]
    if (rest := len(tuning.changed) - _LISTED) > 0:
        rows.append([f"and {rest:,} more, which --json lists", "", "", "", ""])
    return Table(["Message", "Subject", "Truly", "Score", "Would be"], rows)
