"""Keeps a long-running program's settings, list files and model the same as the files on disk.

They are held as one Pipeline, which a reload replaces in one assignment, so a message never
sees half of a change. A bad or missing file is reported once, and never replaces a good one.
"""

from collections.abc import Callable
from pathlib import Path

from .config.file import load_config, parse_config, read_config, with_model
from .config.settings import Config
from .config.signing import with_keys
from .errors import MailsiftError
from .files import Stamp, stamp
from .model.file import load_model
from .model.scorer import Model
from .pipeline import Pipeline, open_model


class Reloader:
    signs = False  # whether it also reads and follows the DKIM keys

    def __init__(
        self,
        settings: Path | Config | None,
        model_file: Path | None,
        report: Callable[[str], None],
        first_model: Callable[[Config], Model] = open_model,
    ) -> None:
        """Read both files. There is nothing to fall back on yet, so a bad one raises.

        `settings` is a file to follow, or settings that stay as they are, or None for the
        defaults. `model_file` overrides the one that they name. `report` hears of each refusal.
        """
        self.reloads = {"ok": 0, "failed": 0}
        self.problems: dict[str, str] = {}  # why what is on disk is not in use
        self._report = report
        self.config_file = settings.absolute() if isinstance(settings, Path) else None
        self._model_file = model_file.absolute() if model_file else None
        # Each is stamped before it is read, so that a change in between is not missed.
        self._stamps: dict[Path, Stamp] = {}  # of the settings and the list files that they name
        if self.config_file:
            config = self._read_settings(self.config_file, may_be_empty=True)
        else:
            config = settings if isinstance(settings, Config) else load_config()
        config = with_model(config, self._model_file)
        self._model_stamp = config.model_path, stamp(config.model_path)
        self.pipeline = Pipeline(config, first_model(config))

    def config(self) -> Config:
        return self.pipeline.config

    def files(self) -> list[Path]:
        return [*self._stamps, self.config().model_path]

    def current(self) -> Pipeline:
        """For a program that looks before each use, rather than watching the files."""
        self.reload()
        return self.pipeline

    def reload(self, force: bool = False) -> bool:
        """Take up the files that changed, or both if forced, and say whether any was.

        It blocks, so call it in a thread.
        """
        before = self.pipeline
        self._reload_config(force)
        self._reload_model(force)
        changed = self.pipeline is not before
        self.reloads["ok"] += changed
        return changed

    def _refuse(self, what: str, error: Exception) -> None:
        self.reloads["failed"] += 1
        self.problems[what] = f"{error}; keeping the last good {what}"
        self._report(self.problems[what])

    def _read_settings(self, path: Path, may_be_empty: bool = False) -> Config:
        stamps = {path: stamp(path)}

        def follow(file: Path) -> None:
            stamps[file] = stamp(file)

        try:
            data = read_config(path)
            if not (data.strip() or may_be_empty):  # truncated by an editor, or by a full disk
                raise MailsiftError(f"{path}: the file is empty")
            config = parse_config(data, path, follow)
            return self._with_keys(config, follow) if self.signs else config
        finally:
            self._stamps = stamps  # also of a list file at fault, so that mending it is noticed

    def _with_keys(self, config: Config, follow: Callable[[Path], None]) -> Config:
        """A key that cannot be read holds up its own domain's mail, and nothing else."""
        config, faults = with_keys(config, follow)
        if not faults:
            self.problems.pop("keys", None)
        elif (problem := f"signing.keys: {'; '.join(faults)}") != self.problems.get("keys"):
            self.problems["keys"] = problem
            self._report(problem)
        return config

    def _reload_config(self, force: bool) -> None:
        path = self.config_file
        changed = any(stamp(file) != before for file, before in self._stamps.items())
        if path is None or not (changed or force):
            return
        try:
            config = self._adapted(self._read_settings(path))
            config = with_model(config, self._model_file)
            self.pipeline = Pipeline(config, self.pipeline.model, self.pipeline)
            self.problems.pop("settings", None)
        except MailsiftError as error:
            self._refuse("settings", error)

    def _reload_model(self, force: bool) -> None:
        path = self.config().model_path
        now = (path, stamp(path))
        if now == self._model_stamp and not force:
            return
        self._model_stamp = now
        try:
            if self.pipeline.model.starter and not path.exists():
                open_model(self.config())  # raises if a trained model belongs there
            else:
                self.pipeline = Pipeline(self.config(), load_model(path), self.pipeline)
            self.problems.pop("model", None)
        except (MailsiftError, OSError) as error:
            self._refuse("model", error)

    def _adapted(self, config: Config) -> Config:
        """The new settings as far as this program can take them up. It may refuse by raising."""
        return config
