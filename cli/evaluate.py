"""`mailsift evaluate`: measure a model on labelled mail."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
import msgspec

from ..errors import MailsiftError
from ..mail.printable import printable
from ..store.examples import LabelledMail
from .common import FILE, Setup, progress, setup_options
from .labelled import mail_options

if TYPE_CHECKING:
    from ..model.metrics import Metrics

_CLASS = {False: "ham", True: "spam"}


class _Outcome(NamedTuple):
    name: str
    spam: bool
    score: float
    verdict: bool
    cost: float  # of getting it wrong


@click.command()
@setup_options
@mail_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--scores", type=FILE, metavar="FILE", help="Write each message's score, as TSV.")
@click.option("--online", is_flag=True, help="Score each message, then learn from it.")
@click.option("--from-scratch", is_flag=True, help="With --online: start with no model at all.")
def evaluate(
    setup: Setup,
    mail: LabelledMail,
    as_json: bool,
    scores: Path | None,
    online: bool,
    from_scratch: bool,
) -> None:
    """Measure the model on mail whose class is known, and that it was not trained on.

    A SOURCE is a message file, a folder of them, a Maildir, an mbox (plain or gzip), or -.
    """
    from ..model.metrics import measure

    if scores is not None and not scores.parent.is_dir():
        raise MailsiftError(f"cannot write {scores}: no such folder")
    if from_scratch and not online:
        raise MailsiftError("--from-scratch goes with --online")
    pipeline = setup.pipeline()
    learner = None
    if online:
        from ..model.online import OnlineLearner

        learner = OnlineLearner(pipeline.config, None if from_scratch else pipeline.model)
    threshold = learner.threshold if learner else pipeline.threshold
    outcomes = []
    unscanned = 0
    with progress() as show:
        for example in mail.examples(show):
            name, raw, spam, category = example
            verdict = learner.judge_then_learn(example) if learner else pipeline.judge(raw)
            unscanned += verdict.unscanned is not None
            cost = pipeline.config.decision.cost_of_error(spam, category)
            outcomes.append(_Outcome(name, spam, verdict.score, verdict.spam, cost))
    metrics = measure(
        [outcome.spam for outcome in outcomes],
        [outcome.score for outcome in outcomes],
        [outcome.verdict for outcome in outcomes],
        [outcome.cost for outcome in outcomes],
    )
    if scores is not None:
        _write_scores(scores, outcomes)
    if unscanned:
        click.echo(f"mailsift: {unscanned} could not be scored, and count as let through", err=True)
    if as_json:
        extra = {"threshold": threshold, "unscanned": unscanned}
        click.echo(json.dumps(msgspec.structs.asdict(metrics) | extra))
    else:
        click.echo(describe(metrics, threshold))


def describe(metrics: "Metrics", threshold: float) -> str:
    """The figures as a table for people."""

    def ratio(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.4f}"

    rows = {
        "Messages": f"{metrics.messages:,} ({metrics.ham:,} ham, {metrics.spam:,} spam)",
        "Threshold": f"{threshold:.2f}",
        "False positives": f"{metrics.false_positives:,} (ham tagged)",
        "False negatives": f"{metrics.false_negatives:,} (spam missed)",
        "Precision": ratio(metrics.precision),
        "Recall": ratio(metrics.recall),
        "F1": ratio(metrics.f1),
        "AUC": ratio(metrics.auc),
        "Cost": f"{metrics.cost:,.10g}",
        "Weighted error": ratio(metrics.weighted_error),
    }
    return "\n".join(f"{name:<17}{value}" for name, value in rows.items())


def _write_scores(path: Path, outcomes: list[_Outcome]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("path\tlabel\tscore\tverdict\n")
        for name, spam, score, verdict, _ in outcomes:
            # "./" keeps the path, and keeps a spreadsheet from running it as a formula.
            cell = f"./{name}" if name != "-" and name.startswith(tuple("=+-@")) else name
            file.write(f"{printable(cell)}\t{_CLASS[spam]}\t{float(score)!r}\t{_CLASS[verdict]}\n")
