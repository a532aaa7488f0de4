"""The settings and the model in force.

They are held as one Pipeline, which a reload replaces in one assignment, so a message never
sees half of a change. A bad file is logged, once, and what was in force stays.
"""

import logging
from pathlib import Path

from msgspec.structs import replace

from ..config import Config
from ..configfile import (
    check_relay,
    find_config,
    load_config,
    parse_config,
    read_config,
    with_model,
)
from ..errors import MailsiftError
from ..model.file import load_model
from ..pipeline import Pipeline, open_model
from .watch import Stamp, stamp

log = logging.getLogger(__name__)


class Live:
    def __init__(self, config_file: Path | None, model_file: Path | None) -> None:
        """Read both files. There is nothing to fall back on yet, so a bad one raises."""
        found = find_config(config_file)
        self._config_file = found.absolute() if found else None
        self._model_file = model_file.absolute() if model_file else None
        # Each is stamped before it is read, so that a change in between is not missed.
        self._config_stamp = stamp(self._config_file) if self._config_file else None
        config = with_model(load_config(self._config_file), self._model_file)
        self._model_stamp: tuple[Path, Stamp] = (config.model_path, stamp(config.model_path))
        self.pipeline = Pipeline(config, open_model(config))

    def config(self) -> Config:
        return self.pipeline.config

    def files(self) -> list[Path]:
        return [path for path in (self._config_file, self.config().model_path) if path]

    def describe(self) -> str:
        model, path = self.pipeline.model, self.config().model_path
        if model.starter:
            name = f"the starter model, until `mailsift train` writes {path}"
        else:
            name = f"the model of {model.created} ({model.ham} ham, {model.spam} spam)"
        return f"threshold {self.pipeline.threshold:.2f}, with {name}"

    def reload(self, force: bool = False) -> None:
        """Take up the files that changed, or both if forced. Blocks, so call it in a thread."""
        before = self.pipeline
        self._reload_config(force)
        self._reload_model(force)
        if self.pipeline is not before:
            log.info("reloaded: %s", self.describe())

    def _reload_config(self, force: bool) -> None:
        path = self._config_file
        if path is None or ((now := stamp(path)) == self._config_stamp and not force):
            return
        self._config_stamp = now
        try:
            data = read_config(path)
            if not data.strip():  # an editor has truncated it, or the disk is full
                raise MailsiftError(f"{path}: the file is empty")
            config = self._with_running_listeners(parse_config(data, path))
            config = with_model(config, self._model_file)
            self.pipeline = Pipeline(config, self.pipeline.model, self.pipeline)
        except MailsiftError as error:
            log.error("%s; keeping the last good settings", error)

    def _with_running_listeners(self, config: Config) -> Config:
        listen = self.config().proxy.listen
        if config.proxy.listen == listen:
            return config
        log.warning("a new proxy.listen needs a restart; still listening on %s", listen)
        try:
            check_relay(listen, config.proxy.relay)
        except MailsiftError as error:
            raise MailsiftError(f"proxy.relay: until the restart {error}") from None
        return replace(config, proxy=replace(config.proxy, listen=listen))

    def _reload_model(self, force: bool) -> None:
        path = self.config().model_path
        now = (path, stamp(path))
        if now == self._model_stamp and not force:
            return
        self._model_stamp = now
        if self.pipeline.model.starter and not path.exists():
            return
        try:
            self.pipeline = Pipeline(self.config(), load_model(path), self.pipeline)
        except (MailsiftError, OSError) as error:
            log.error("%s; keeping the last good model", error)
