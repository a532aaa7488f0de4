"""`mailsift experiment`: try settings against the current ones, and name the best."""

import itertools
import tomllib
from pathlib import Path
from typing import Any

import click
import msgspec
import tomlkit

from ..config.file import parse_config
from ..config.settings import Config
from ..errors import MailsiftError
from ..model.training.executor import all_cores
from ..sources.labelled import LabelledMail
from ..workbench.about import about, new_model, stored_model
from .common import Setup, progress, setup_options
from .labelled import mail_options
from .reporting import Output, report_options
from .scheduler import executor_at, scheduler_option

MOST_TRIALS = 64
_TABLES = ("features", "training")
_SWITCHED = ("stemming", "case", "misspelling", "punctuation", "routing", "polynomial")

Changes = dict[str, object]


def _value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return text  # a word without its quotes


def _expand(trial: str) -> list[Changes]:
    """The text `a=1,2 b=3` is two trials, both with b=3."""
    choices = {}
    for assignment in trial.split():
        key, equals, values = assignment.partition("=")
        if not (equals and values) or key.partition(".")[0] not in _TABLES or "." not in key:
            raise MailsiftError(
                f"--try {assignment!r}: expected features.KEY=VALUE or training.KEY=VALUE"
            )
        choices[key] = [_value(value) for value in values.split(",")]
    combinations = itertools.islice(itertools.product(*choices.values()), MOST_TRIALS + 1)
    return [dict(zip(choices, values, strict=True)) for values in combinations]


def _usual_trials(config: Config) -> list[Changes]:
    strength = config.training.regularisation
    other = "logistic" if config.training.learner == "svm" else "svm"
    flips: list[Changes] = [{f"features.{n}": not getattr(config.features, n)} for n in _SWITCHED]
    return [
        *flips,
        {"features.vocabulary": 0 if config.features.vocabulary else 10_000},
        {"training.regularisation": strength * 10},
        {"training.regularisation": strength / 10},
        {"training.learner": other},
    ]


def _changed(config: Config, changes: Changes) -> Config:
    tables = {name: msgspec.to_builtins(getattr(config, name)) for name in _TABLES}
    for key, value in changes.items():
        table, _, name = key.partition(".")
        tables[table][name] = value
    tried = parse_config(tomlkit.dumps(tables).encode(), Path("--try"))
    return msgspec.structs.replace(config, features=tried.features, training=tried.training)


@click.command()
@setup_options
@mail_options
@scheduler_option
@report_options
@click.option(
    "--try",
    "wanted",
    multiple=True,
    metavar="'KEY=VALUE[,VALUE]...'",
    help="Settings to try together, such as features.stemming=true. Repeatable.",
)
@click.option(
    "--optimise",
    type=click.Choice(["weighted_error", "f1", "auc"]),
    default="weighted_error",
    show_default=True,
)
@click.option("--max-ms", type=click.FloatRange(0), default=100.0, help="p99 scoring time: 100.")
@click.option("--max-size", type=click.FloatRange(0), default=1e9, help="Model size, in MB.")
@click.option("--max-fp-rate", type=click.FloatRange(0, 1), default=1.0, help="Such as 0.001.")
@click.option("--from-scratch", is_flag=True, help="Leave out the shipped examples.")
@click.option("--write", is_flag=True, help="Put a clear winner's settings into the config.")
def experiment(
    setup: Setup,
    mail: LabelledMail,
    output: Output,
    wanted: tuple[str, ...],
    optimise: str,
    max_ms: float,
    max_size: float,
    max_fp_rate: float,
    from_scratch: bool,
    write: bool,
    scheduler: str | None,
) -> None:
    """Try other settings on the same mail, and name the best.

    Each trial trains on the older mail and is judged on the next. Only the winner, the current
    settings and the model in force see the newest. Without --try, it tries ten common changes.
    """
    from ..config.edit import settings_file, write_settings
    from ..workbench.reports.experiment import experiment_report
    from ..workbench.trials import Experiment
    from ..workbench.winner import choose_winner, objections, on_dev, on_test

    config = setup.config()
    if write:
        settings_file(setup.config_file)
    in_force = setup.pipeline().model
    changes = [{}, *([c for trial in wanted for c in _expand(trial)] or _usual_trials(config))]
    if len(changes) > MOST_TRIALS + 1:
        raise MailsiftError(f"that is more than {MOST_TRIALS} trials")
    configs = [_changed(config, change) for change in changes]
    trials = []
    with progress() as show, executor_at(scheduler, all_cores) as executor:
        study = Experiment(mail.examples(show), configs, executor)
        show(f"Trial 1 of {len(configs)}")
        for trial in study.run(from_scratch):
            trials.append(trial)
            show(f"{len(trials)} of {len(configs)} trials done")

    most = {"p99_ms": max_ms, "size_mb": max_size, "false_positive_rate": max_fp_rate}
    rows = [
        {"settings": change} | on_dev(trial, trials[0], most)
        for change, trial in zip(changes, trials, strict=True)
    ]
    winner = choose_winner(rows, optimise)
    data: dict[str, Any] = {
        "split": {name: len(part) for name, part in study.parts._asdict().items()},
        "optimised": optimise,
        "trials": rows,
        "winner": winner,
        "best_without_limits": choose_winner(rows, optimise, within_limits=False),
        "test": None,
        "objections": [],
        "written": None,
    }
    if winner is not None:
        data["test"] = on_test(study, trials[0], trials[winner], in_force)
    if winner:
        data["objections"] = objections(rows[winner], data["test"])
        if write and not data["objections"]:
            data["written"] = str(write_settings(setup.config_file, changes[winner]))
    serving = stored_model(in_force, config.model_path)
    models = f"each trial's is {new_model(from_scratch)}; in force is {serving}"
    output.emit(data, lambda: experiment_report(data), about(models, mail, config.decision))
