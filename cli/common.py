"""What the commands share: the options that every one takes, and safe terminal output."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.file import load_config, with_model
from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.printable import printable

if TYPE_CHECKING:
    from ..pipeline import Pipeline

# Whether a path can be read is found out by reading it, so that `filter` can carry on.
FILE = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class Setup:
    """The `--config` and `--model` that a command was given. Nothing is read until asked for."""

    config_file: Path | None
    model_file: Path | None

    def config(self) -> Config:
        return with_model(load_config(self.config_file), self.model_file)

    def config_to_change(self) -> Config:
        """For a command that changes the model in force."""
        config = self.config()
        if config.store and self.model_file:
            raise MailsiftError("--model: with a shared store, the model in force is the store's")
        return config

    def pipeline(self) -> "Pipeline":
        """A scorer. The starter model stands in for a missing default, never for `--model`."""
        from ..model.file import load_model
        from ..pipeline import Pipeline, open_model

        config = self.config()
        if self.model_file is None:
            return Pipeline(config, open_model(config))
        if not self.model_file.exists():
            raise MailsiftError(f"{self.model_file}: no such model file")
        return Pipeline(config, load_model(self.model_file))

    def taught_pipeline(self) -> "Pipeline":
        """A scorer that also applies the site's lessons."""
        from .lessons import Lessons

        with Lessons(pipeline := self.pipeline()) as lessons:
            lessons.take(())
        return pipeline


def setup_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `--config` and `--model`. It receives them as its first argument, a Setup."""

    @click.option(
        "--config",
        "config_file",
        type=FILE,
        metavar="FILE",
        help="Settings. Default: $MAILSIFT_CONFIG, else mailsift.toml in ~/.config/mailsift "
        "or /etc/mailsift.",
    )
    @click.option(
        "--model",
        "model_file",
        type=FILE,
        metavar="FILE",
        help="The model file, in place of the one that the settings name.",
    )
    @functools.wraps(command)
    def wrapper(config_file: Path | None, model_file: Path | None, **options: Any) -> Any:
        return command(Setup(config_file, model_file), **options)

    return wrapper


def warn(text: str | None) -> None:
    if text:
        click.echo(f"mailsift: warning: {printable(text)}", err=True)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows what is going on, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(text))
