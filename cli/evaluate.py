"""`mailsift evaluate`: measure a model on labelled mail."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.printable import printable
from ..sources.labelled import LabelledMail
from ..workbench.about import about, stored_model
from .common import FILE, Setup, setup_options
from .labelled import mail_options
from .reporting import Output, report_options

if TYPE_CHECKING:
    from ..workbench.scored import Scored

_CLASS = {False: "ham", True: "spam"}


@dataclass(frozen=True)
class _AtThreshold(Setup):
    """The settings as they would be after `tune --set`."""

    threshold: float

    def config(self) -> Config:
        config = super().config()
        decision = msgspec.structs.replace(config.decision, threshold=self.threshold)
        return msgspec.structs.replace(config, decision=decision)


@click.command()
@setup_options
@mail_options
@report_options
@click.option("--scores", type=FILE, metavar="FILE", help="Write each message's score, as TSV.")
@click.option("--online", is_flag=True, help="Learn from each mistake, as from a lesson.")
@click.option("--from-scratch", is_flag=True, help="With --online: start with no model at all.")
@click.option("--threshold", type=float, help="Measure at this threshold, not the one in force.")
@click.option("--test-part", is_flag=True, help="Count only the newest fifth, as `tune` does.")
def evaluate(
    setup: Setup,
    mail: LabelledMail,
    output: Output,
    scores: Path | None,
    online: bool,
    from_scratch: bool,
    threshold: float | None,
    test_part: bool,
) -> None:
    """Measure the model on mail whose class is known.

    Mail that it was trained on counts with its held-out score.

    A SOURCE is a message file, a folder of them, a Maildir, an mbox (also compressed), or -.
    """
    from ..workbench.reports.evaluation import evaluation_report
    from ..workbench.scored import assess, shortfalls, slice_by
    from .scoring import Scoring, warn_of_unscanned

    if scores is not None and not scores.parent.is_dir():
        raise MailsiftError(f"cannot write {scores}: no such folder")
    if from_scratch and not online:
        raise MailsiftError("--from-scratch goes with --online")
    if test_part and online:
        raise MailsiftError("--test-part does not go with --online")
    if threshold is not None:
        if not math.isfinite(threshold):
            raise MailsiftError(f"--threshold: expected a number, got {threshold}")
        setup = _AtThreshold(setup.config_file, setup.model_file, threshold)
    if from_scratch:
        from ..model.scorer import blank_model
        from ..pipeline import Pipeline

        config = setup.config()
        pipeline = Pipeline(config, blank_model(config.features))
        model = "none at first"
    else:
        pipeline = setup.taught_pipeline()
        model = stored_model(pipeline.model, pipeline.config.model_path)
    decision, threshold = pipeline.config.decision, pipeline.threshold
    scoring = Scoring(pipeline, mail)
    outcomes = (
        scoring.divided()[1] if test_part else scoring.online() if online else scoring.whole()
    )
    known = scoring.known_among(outcomes)
    if scores is not None:
        _write_scores(scores, outcomes)
    result, slices = assess(outcomes, decision), slice_by(outcomes, decision)
    data = result.as_data() | {
        "threshold": threshold,
        "unscanned": warn_of_unscanned(outcomes),
        "known_mail": known._asdict(),
        "automatic_categories": sum(one.automatic for one in outcomes),
        "too_small": [one._asdict() for one in shortfalls(result.metrics)],
        "slices": {
            key: {
                "average": slicing.average,
                "slices": [
                    {"value": value, "interval": interval} | msgspec.structs.asdict(metrics)
                    for value, metrics, interval in slicing.slices
                ],
            }
            for key, slicing in slices.items()
        },
    }
    facts = about(model + ", learning from each mistake" * online, mail, decision)
    facts = facts._replace(mail="the newest fifth of " * test_part + facts.mail)
    output.emit(
        data, lambda: evaluation_report(outcomes, result, slices, known, threshold, decision), facts
    )


def _write_scores(path: Path, outcomes: "list[Scored]") -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("path\tlabel\tscore\tverdict\n")
        for name, spam, score, verdict, *_ in outcomes:
            # "./" keeps the path, and keeps a spreadsheet from running it as a formula.
            cell = f"./{name}" if name != "-" and name.startswith(tuple("=+-@")) else name
            file.write(f"{printable(cell)}\t{_CLASS[spam]}\t{float(score)!r}\t{_CLASS[verdict]}\n")
