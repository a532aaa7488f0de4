"""The report of `experiment`, from the object that its --json prints."""

import json
from typing import Any

from .blocks import Figure, Plot, Report, Section, Series, Table, Text, worth_drawing

_PER = 1000  # differences are shown as cost for this many messages
_METRICS = {"weighted_error": "Weighted error", "f1": "F1", "auc": "AUC"}
_LIMITS = {"p99_ms": "time", "size_mb": "size", "false_positive_rate": "good mail tagged"}


def _name(row: dict[str, Any]) -> str:
    changes = (f"{key}={json.dumps(value)}" for key, value in row["settings"].items())
    return " ".join(changes) or "current settings"


def _difference(row: dict[str, Any]) -> str:
    low, high = row["difference_interval"]
    return f"{_PER * row['difference']:+.1f} ({_PER * low:+.1f} to {_PER * high:+.1f})"


def _limits(row: dict[str, Any]) -> str:
    return ", ".join(_LIMITS[name] for name in row["unmet"])


def _conclusion(data: dict[str, Any]) -> list[Text]:
    trials, winner, best = data["trials"], data["winner"], data["best_without_limits"]
    if winner is None:
        return [Text("No trial meets the limits, so there is no winner.", "warning")]
    standing, barred = "led", []
    if best != winner:
        alone = sum(not row["unmet"] for row in trials) == 1
        standing = f"was the {'only trial' if alone else 'best'} within the limits"
        over = f"Trial {best} ({_name(trials[best])}) did at least as well, but is over a limit"
        barred = [Text(f"{over}: {_limits(trials[best])}.")]
    if not winner:
        within = " within the limits" * bool(barred)
        return [Text(f"The current settings win{within}: keep them.", "conclusion"), *barred]
    name = _name(trials[winner])
    if data["objections"]:
        faults = ", and ".join(data["objections"])
        return [
            Text(f"No clear winner. {name} {standing}, but {faults}.", "conclusion"),
            *barred,
            Text("The config is as it was: --write saves only a clear winner."),
        ]
    saved = "The config is as it was. --write saves the winner."
    if data["written"]:
        saved = f"Written to {data['written']}. It takes effect at the next train."
    return [Text(f"The winner is {name}.", "conclusion"), *barred, Text(saved)]


def _on_test(data: dict[str, Any]) -> list[Table | Text]:
    if not (test := data["test"]):
        return []
    best = f"Trial {data['winner']}"
    pairs = [("Current settings", "current_settings", "winner")] if data["winner"] else []
    if test["in_force"]:
        pairs.append(("Model in force", "in_force", "winner_beside_in_force"))
    rows = [
        [
            label,
            f"{test[other]['messages']:,}",
            f"{test[other]['cost']:g}",
            f"{test[own]['cost']:g}",
            _difference(test[own]),
        ]
        for label, other, own in pairs
    ]
    heads = ["Against", "Messages", "Its cost", f"{best}'s cost", f"Change per {_PER:,} (95%)"]
    note = "The model in force is judged only on test mail that it is known not to have seen"
    if not test["in_force"]:
        note += f", and there is none. {best} cost {test['winner']['cost']:g}"
    return [Table(heads, rows), Text(f"{note}.")]


def experiment_report(data: dict[str, Any]) -> Report:
    trials, parts, metric = data["trials"], data["split"], data["optimised"]
    rows = [
        (
            f"{number}. {_name(row)}",
            f"{row['false_positives']} / {row['false_negatives']}",
            f"{row[metric]:.4f}",
            _difference(row) if number else "",
            f"{row['p99_ms']:.1f}",
            f"{row['size_mb']:.1f}",
            _limits(row),
        )
        for number, row in enumerate(trials)
    ]
    change = f"Cost per {_PER:,} (95%)"
    columns = ("Trial", "FP / FN", _METRICS[metric], change, "p99 ms", "MB", "Over limit")
    shown = len(columns) - (not any(row["unmet"] for row in trials))
    spans = [
        Series("", (number, number), [_PER * end for end in row["difference_interval"]], "guide")
        for number, row in enumerate(trials)
    ]
    bars = Series(
        "Difference", range(len(trials)), [_PER * t["difference"] for t in trials], "bars"
    )
    method = (
        "Trained on {train:,} messages, chosen on the next {dev:,}, tested on the last {test:,}."
    )
    detail: list[Figure | Text | Table | Plot] = [
        Text(method.format(**parts)),
        Table(columns[:shown], [row[:shown] for row in rows], len(rows)),
        Text("FP is good mail tagged, and FN spam missed. 99% of mail is scored within p99 ms."),
        *worth_drawing(
            Plot("Cost against the current settings", "Trial", f"Cost per {_PER:,}", [bars, *spans])
        ),
    ]
    sections = [
        Section("Result", _conclusion(data)),
        Section("Trials", detail),
        Section("On test mail", _on_test(data)),
    ]
    return Report("Experiment", sections)
