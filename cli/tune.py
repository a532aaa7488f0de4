"""`mailsift tune`: find the best threshold, show what it would change, and write it if asked."""

import functools
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from ..errors import MailsiftError
from ..sources.labelled import LabelledMail
from ..workbench.about import about, mail_arguments, stored_model
from .common import Setup, setup_options
from .labelled import MAIL_OPTIONS, mail_options
from .reporting import Output, report_options

if TYPE_CHECKING:
    from ..pipeline import Pipeline
    from ..workbench.scored import Scored
    from ..workbench.sweep import Goal

_DEFAULT_CAP = 0.001


def _optional_mail(command: Callable[..., Any]) -> Callable[..., Any]:
    """As `mail_options`, but `mail` is None if none is named."""
    with_mail = mail_options(command)

    @functools.wraps(with_mail)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        named = {key: options.pop(key) for key in MAIL_OPTIONS}
        if any(named.values()):
            return with_mail(*arguments, **named, **options)
        return command(*arguments, mail=None, **options)

    return wrapper


@click.command()
@setup_options
@_optional_mail
@report_options
@click.option(
    "--goal",
    type=click.Choice(["cost", "f1", "recall"], case_sensitive=False),
    help="Least cost (the default), best F1, or most recall under --max-fpr.",
)
@click.option(
    "--max-fpr",
    metavar="SHARE",
    help="The most good mail that may be tagged, such as 0.1%. Implies --goal recall.",
)
@click.option("--spam-share", metavar="SHARE", help="The share of spam in live mail, such as 40%.")
@click.option("--write", is_flag=True, help="Save the threshold in the config file.")
@click.option(
    "--set", "wanted", metavar="NUMBER|auto", help="Save this threshold. It needs no mail."
)
def tune(
    setup: Setup,
    mail: LabelledMail | None,
    output: Output,
    goal: "Goal | None",
    max_fpr: str | None,
    spam_share: str | None,
    write: bool,
    wanted: str | None,
) -> None:
    """Find the best threshold, and show what it would change.

    Mail that the model was trained on counts with its held-out score. With no mail, those scores
    are used alone, and know nothing of lessons or of settings changed since training.
    """
    if wanted is not None:
        if mail or goal or max_fpr or spam_share or output.report:
            raise MailsiftError("--set measures nothing, so it takes no mail, goal or report")
        _set(setup, wanted, output)
        return

    from ..config.edit import settings_file, write_settings
    from ..workbench.reports.tuning import tuning_report
    from ..workbench.tuning import retune
    from .scoring import Scoring, warn_of_unscanned

    if max_fpr is not None and goal not in (None, "recall"):
        raise MailsiftError("--max-fpr goes with --goal recall")
    goal = goal or ("cost" if max_fpr is None else "recall")
    cap = _DEFAULT_CAP if max_fpr is None else _share("--max-fpr", max_fpr, 0, 0.5)
    share = None if spam_share is None else _share("--spam-share", spam_share, 0.001, 0.999)
    if write:
        settings_file(setup.config_file)
    pipeline = setup.taught_pipeline()
    decision = pipeline.config.decision
    decision = replace(decision, spam_share=share or decision.spam_share)
    if mail:
        scoring = Scoring(pipeline, mail)
        dev, test = scoring.divided()
        known = scoring.known_among(dev + test)
        warn_of_unscanned(dev + test)
    else:
        dev, test, known = _held_out(pipeline), None, None
    tuning = retune(dev, test, pipeline.threshold, decision, goal, cap)
    written = None
    if write:
        changes = {"decision.threshold": tuning.threshold}
        changes |= {"decision.spam_share": share} if share else {}
        written = write_settings(setup.config_file, changes)
    check = _check_command(setup, mail, tuning.threshold)
    data = tuning.as_data() | {
        "known_mail": known and known._asdict(),
        "written": written and str(written),
        "replaced": written and decision.threshold,
        "check": check,
    }
    model = stored_model(pipeline.model, pipeline.config.model_path)
    facts = about(model, mail, decision)
    output.emit(data, lambda: tuning_report(tuning, known, written, check), facts)


def _check_command(setup: Setup, mail: LabelledMail | None, threshold: float) -> str:
    words = ["mailsift", "evaluate", "--threshold", str(threshold)]
    for option, path in (("--config", setup.config_file), ("--model", setup.model_file)):
        words += [option, str(path)] if path else []
    words += ["--test-part", *mail_arguments(mail)] if mail else ["--ham", "HAM", "--spam", "SPAM"]
    return shlex.join(words)


def _set(setup: Setup, wanted: str, output: Output) -> None:
    from ..config.edit import write_settings
    from ..workbench.reports.tuning import setting_report

    try:
        threshold = "auto" if wanted.lower() == "auto" else float(wanted)
    except ValueError:
        raise MailsiftError(f"--set: expected a number or auto, got {wanted!r}") from None
    replaced = setup.config().decision.threshold
    written = write_settings(setup.config_file, {"decision.threshold": threshold})
    data = {"threshold": threshold, "replaced": replaced, "written": str(written)}
    output.emit(data, lambda: setting_report(threshold, replaced, written))


def _share(option: str, text: str, least: float, most: float) -> float:
    """Read `0.4` or `40%`."""
    fault = MailsiftError(
        f"{option}: expected a share from {least:g} to {most:g}, "
        f"or from {100 * least:g}% to {100 * most:g}%; got {text!r}"
    )
    try:
        value = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 12)
    except ValueError:
        raise fault from None
    if not least <= value <= most:
        raise fault
    return value


def _held_out(pipeline: "Pipeline") -> "list[Scored]":
    from ..workbench.scored import held_out_mail

    if pipeline.model.starter:
        raise MailsiftError(
            "the starter model is in force, and knows nothing of your mail: give mail to tune on, "
            "run `mailsift train` first, or name a threshold with --set"
        )
    if not (mail := held_out_mail(pipeline.model.held_out, pipeline.threshold)):
        raise MailsiftError("the model has no held-out scores of both classes: give it mail")
    return mail
