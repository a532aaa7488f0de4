"""Which trial of an experiment wins, and whether the evidence is enough to adopt it.

Trial 0 has the current settings. The winner is chosen on dev. On test it meets that trial and the
model in force, which may have been trained on other mail or with other settings.
"""

from typing import Any

from msgspec.structs import asdict

from ..model.file import parse_model
from ..model.scorer import Model
from .intervals import paired_interval
from .judging import Judged
from .trials import Experiment, Trial

Figures = dict[str, Any]


def _figures(judged: Judged, other: Judged) -> Figures:
    return asdict(judged.metrics) | {
        "difference": judged.metrics.weighted_error - other.metrics.weighted_error,
        "difference_interval": paired_interval(judged.losses, other.losses),
    }


def on_dev(trial: Trial, first: Trial, most: dict[str, float]) -> Figures:
    """`most` holds the limits that a winner must keep."""
    metrics = trial.dev.metrics
    measured = {
        "p99_ms": trial.p99_ms,
        "size_mb": len(trial.packed) / 1e6,
        "false_positive_rate": metrics.false_positives / metrics.ham,
    }
    unmet = [name for name, value in measured.items() if value > most[name]]
    return {**_figures(trial.dev, first.dev), **measured, "unmet": unmet}


def choose_winner(rows: list[Figures], metric: str, within_limits: bool = True) -> int | None:
    """The first of equals wins."""
    sign = 1 if metric == "weighted_error" else -1
    allowed = [number for number, row in enumerate(rows) if not (within_limits and row["unmet"])]
    return min(allowed, key=lambda number: sign * rows[number][metric], default=None)


def on_test(study: Experiment, first: Trial, winner: Trial, in_force: Model) -> Figures:
    """The model in force is judged only on mail that is new to it, and the winner beside it."""
    model, test = parse_model(winner.packed), study.parts.test
    best = study.judged_on(test, model)
    current = best if winner is first else study.judged_on(test, parse_model(first.packed))
    found = {"current_settings": asdict(current.metrics), "winner": _figures(best, current)}
    if not len(new := study.new_to(in_force)):
        return {**found, "in_force": None, "winner_beside_in_force": None}
    serving = study.judged_on(new, in_force)
    beside = best if len(new) == len(test) else study.judged_on(new, model)
    return found | {
        "in_force": asdict(serving.metrics),
        "winner_beside_in_force": _figures(beside, serving),
    }


def objections(dev: Figures, test: Figures) -> list[str]:
    """Why a winner with these figures should not be adopted."""
    beside = test["winner_beside_in_force"]
    lead, unsure = -dev["difference"], dev["difference_interval"][1] >= 0
    faults = {
        "it cost more than the current settings on dev mail": lead < 0,
        "it cost the same as the current settings on dev mail": lead == 0,
        "its lead in cost on dev mail may be chance": lead > 0 and unsure,
        "it cost more than the current settings on test mail": test["winner"]["difference"] > 0,
        "it cost more than the model in force on test mail": beside and beside["difference"] > 0,
    }
    return [fault for fault, found in faults.items() if found]
