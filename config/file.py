"""Finds, reads and checks the TOML file of settings. Every fault is one line that names the key."""

import difflib
import io
import os
import re
import tomllib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import replace

from ..errors import MailsiftError
from .checks import check_values
from .lists import ListReader
from .rules import checked_rules
from .settings import (
    LISTENERS,
    Account,
    Config,
    Decision,
    Senders,
    Table,
)
from .signing import checked_signing

SYSTEM_CONFIG = Path("/etc/mailsift/mailsift.toml")

_Lists = TypeVar("_Lists", bound=Senders)


def user_config() -> Path:
    """Where a desktop user's settings are, whether or not the file exists."""
    named = os.environ.get("XDG_CONFIG_HOME", "")
    # The XDG Base Directory Specification has a relative path ignored.
    folder = named if os.path.isabs(named) else os.path.expanduser("~/.config")
    return Path(folder, "mailsift", "mailsift.toml")


def find_config(path: Path | None = None) -> Path | None:
    """The file to read: the one given, $MAILSIFT_CONFIG, or the user's or else the system's.

    Root has no file of its own, so that its commands always mean the service.
    """
    if path is not None:
        return path
    if named := os.environ.get("MAILSIFT_CONFIG"):
        return Path(named)
    if os.geteuid() != 0 and os.path.lexists(own := user_config()):
        return own
    return SYSTEM_CONFIG if os.path.lexists(SYSTEM_CONFIG) else None


def load_config(path: Path | None = None) -> Config:
    """The settings in the file that `find_config` picks, or the defaults if there is none."""
    path = find_config(path)
    if path is None:
        return _anchored(Config(), Path.cwd())
    return parse_config(read_config(path), path)


def read_config(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise MailsiftError(f"{path}: {error.strerror}") from None


def parse_config(
    data: bytes, path: Path, on_list_file: Callable[[Path], None] = lambda _: None
) -> Config:
    """The settings in `data`, which is the content of the file at `path`.

    `on_list_file` hears of each list file that they name, before it is read.
    """
    try:
        document = tomllib.loads(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
        _tidy(document, Config, "")
        if document.keys() & {"milter", "spamd", "rspamd"}:
            document.setdefault("proxy", {"enabled": False})
        config = _anchored(msgspec.convert(document, Config), path.absolute().parent)
        if config.outgoing and [*document["outgoing"]] == ["spam_limit"]:
            only_limit = replace(config.outgoing, enabled=config.proxy.enabled)
            config = replace(config, outgoing=only_limit)
        check_values(config)
        config = _with_lists(config, ListReader(path.absolute().parent, on_list_file))
        store = None if config.store is None else _store_url(config.store)
        return replace(config, store=store, decision=_with_lower_case_categories(config.decision))
    except UnicodeDecodeError:
        raise MailsiftError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except msgspec.ValidationError as error:
        raise MailsiftError(f"{path}: {_in_toml_terms(str(error))}") from None
    except (tomllib.TOMLDecodeError, MailsiftError) as error:
        raise MailsiftError(f"{path}: {error}") from None


def with_model(config: Config, model: Path | None) -> Config:
    """The settings, with the model file that the command line names, if it names one."""
    return config if model is None else replace(config, model=str(model.absolute()))


def setting_names(table: type[Table] = Config, prefix: str = "") -> list[str]:
    """The dotted name of every setting."""
    names = []
    for item in msgspec.structs.fields(table):
        if (inner := _table_in(item.type)) and get_origin(item.type) not in (dict, tuple):
            names += setting_names(inner, f"{prefix}{item.name}.")
        else:
            names.append(prefix + item.name)
    return names


def _table_in(annotation: Any) -> type[Table] | None:
    """The table type that a field holds, also if it is optional."""
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, Table):
            return candidate
    return None


def _tidy(document: dict[str, Any], table: type[Table], prefix: str) -> None:
    """Refuse unknown keys, and put choices such as "Auto" in lower case."""
    known = {item.name: item.type for item in msgspec.structs.fields(table)}
    for key, value in document.items():
        if table is Account and key in ("password", "token"):
            raise MailsiftError(f"{prefix + key}: secrets are not kept here; use secret_command")
        if key not in known:
            # A right key under the wrong table is as common as a typing slip.
            elsewhere = [name for name in setting_names() if name.split(".")[-1] == key]
            here = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            nearest = elsewhere[0] if elsewhere else prefix + here[0]
            raise MailsiftError(f"unknown setting {prefix + key!r}; did you mean {nearest!r}?")
        if inner := _table_in(known[key]):
            named = get_origin(known[key]) is dict and isinstance(value, dict)
            for entry in value.values() if named else value if isinstance(value, list) else [value]:
                if isinstance(entry, dict):
                    _tidy(entry, inner, f"{prefix}{key}.")
        elif any(get_origin(kind) is Literal for kind in (known[key], *get_args(known[key]))):
            document[key] = value.lower() if isinstance(value, str) else value


def _in_toml_terms(complaint: str) -> str:
    """Turn "Expected `float`, got `str` - at `$.a.b`" into "a.b: expected a number, got text"."""
    fault, _, place = complaint.rpartition(" - at `$.")
    key = place.removesuffix("`").removesuffix("[...]")
    if key == "decision.threshold":
        return f'{key}: expected "auto" or a number without quotes, such as 6.5'
    words = {
        "float": "a number",
        "float | null": "a number",
        "int": "a whole number",
        "str": "text",
        "str | null": "text",
        "str | array": "text or a list",
        "bool": "true or false",
        "array": "a list",
        "object": "a table",
    }
    fault = re.sub(r"`([^`]*)`", lambda name: words.get(name[1], name[1]), fault)
    fault = fault.replace("Invalid enum value", "unknown choice")
    return f"{key}: {fault[:1].lower()}{fault[1:]}"


def _anchored(config: Config, folder: Path) -> Config:
    """Make the paths absolute, so that they mean the same after the daemon leaves the folder."""

    def path(text: str) -> str:
        if "\0" in text:
            raise MailsiftError(f"{text!r} is not a path")
        return str(folder / os.path.expanduser(text))

    def address(text: str) -> str:
        socket_path = text.removeprefix("unix:")
        return f"unix:{path(socket_path)}" if socket_path not in (text, "") else text

    tables = {name: getattr(config, name) for name in LISTENERS}
    moved = {name: replace(t, listen=address(t.listen)) for name, t in tables.items() if t}
    moved["proxy"] = replace(moved["proxy"], relay=address(config.proxy.relay))
    if config.outgoing and config.outgoing.relay:
        moved["outgoing"] = replace(moved["outgoing"], relay=address(config.outgoing.relay))
    if config.rspamd and config.rspamd.password_file:
        moved["rspamd"] = replace(moved["rspamd"], password_file=path(config.rspamd.password_file))
    if config.delivery:
        moved["delivery"] = replace(moved["delivery"], relay=address(config.delivery.relay))
    if config.digest.translations:
        moved["digest"] = replace(config.digest, translations=path(config.digest.translations))
    if config.recall:
        moved["recall"] = replace(config.recall, socket=path(config.recall.socket))
    if config.learning.socket is not None:
        named = config.learning.socket.removeprefix("unix:")
        moved["learning"] = replace(
            config.learning,
            socket=path(named) if named else None,
            spool=path(config.learning.spool),
        )
    accounts = (replace(a, ca_file=a.ca_file and path(a.ca_file)) for a in config.imap.accounts)
    return replace(
        config,
        imap=replace(config.imap, accounts=tuple(accounts)),
        state_dir=path(config.state_dir),
        signing=checked_signing(config.signing, path),
        training=replace(config.training, mailboxes=tuple(map(path, config.training.mailboxes))),
        model=path(config.model) if config.model else None,
        **moved,
    )


def _with_lists(config: Config, reader: ListReader) -> Config:
    def read(name: str, table: _Lists) -> _Lists:
        for key in Senders.__struct_fields__:
            try:
                table = replace(table, **{key: reader.entries(getattr(table, key))})
            except MailsiftError as error:
                raise MailsiftError(f"{name}.{key}: {error}") from None
        return table

    return replace(
        config,
        senders=read("senders", config.senders),
        recipients={key: read(f"recipients.{key}", own) for key, own in config.recipients.items()},
        rules=checked_rules(config, reader),
    )


def _store_url(text: str) -> str:
    """No error quotes it, since it may hold a password."""
    # libpq would take the rest of a password with @ or / in it for a host, and name that.
    match = re.fullmatch(r"postgres(?:ql)?://((?:[^@/]*@)?[^@]*)", text.strip(), re.IGNORECASE)
    if not match or not match[1].isprintable():
        raise MailsiftError(
            "store: expected a URL such as postgresql://user@host/database; "
            "in a password write @ as %40 and / as %2F"
        )
    if not find_spec("psycopg"):
        raise MailsiftError("store: install mailsift with its extra: pip install '.[postgresql]'")
    return f"postgresql://{match[1]}"


def _with_lower_case_categories(decision: Decision) -> Decision:
    costs = {name.strip().lower(): cost for name, cost in decision.miss_cost.items()}
    if len(costs) < len(decision.miss_cost):
        raise MailsiftError("decision.miss_cost: a category is named twice; case does not count")
    return replace(decision, miss_cost=costs)
