"""Typed settings, and the reading of the TOML file that holds them.

`load_config` returns settings that are checked and whose paths are absolute, or raises
MailsiftError with one line that names the file, the key and the fault.
"""

import difflib
import functools
import io
import ipaddress
import math
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from .errors import MailsiftError

SYSTEM_CONFIG = Path("/etc/mailsift/mailsift.toml")

Address = tuple[str, int] | str  # host and port, or the path of a Unix socket
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Positive = Annotated[float, Meta(gt=0, le=1e6)]


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One table of the file."""


class Decision(Table, frozen=True):
    threshold: Literal["auto"] | float = "auto"
    false_positive_cost: Positive = 9.0
    miss_cost: dict[str, Positive] = field(default_factory=lambda: {"adult": 10.0})

    def cost_of_error(self, spam: bool, category: str = "") -> float:
        """What it costs to get a message of this class and category wrong."""
        return self.miss_cost.get(category, 1.0) if spam else self.false_positive_cost


class Features(Table, frozen=True):
    """What `train` reads from a message. A model keeps the values that it was trained with."""

    routing: bool = True
    body: bool = True
    misspelling: bool = True
    punctuation: bool = True
    html: bool = True
    links: bool = True
    attachments: bool = True
    stemming: bool = False
    case: bool = False
    word_pairs: bool = True
    char_ngrams: bool = True
    vocabulary: Annotated[int, Meta(ge=0, le=50_000)] = 0


class Training(Table, frozen=True):
    learner: Literal["svm", "logistic"] = "svm"
    regularisation: Positive = 1.0


class Proxy(Table, frozen=True):
    listen: str = "127.0.0.1:10025"
    relay: str = "127.0.0.1:10026"
    timeout: Positive = 60.0  # seconds for each reply of the next hop


class Dns(Table, frozen=True):
    enabled: bool = True
    resolver: str | None = None  # the system's
    timeout: Annotated[float, Meta(gt=0, le=60)] = 2.0  # seconds for all lookups of one message
    reverse_name: bool = True
    helo: bool = True
    sender_domain: bool = True
    spf: bool = True
    dkim: bool = True
    dmarc: bool = True
    blocklists: tuple[str, ...] = ()
    allowlists: tuple[str, ...] = ()
    domain_blocklists: tuple[str, ...] = ()


class Authentication(Table, frozen=True):
    id: str | None = None  # mailsift. and the name of this host
    trusted_ids: tuple[str, ...] = ()
    arc_sealers: tuple[str, ...] = ()


class Senders(Table, frozen=True):
    """Addresses, domains and networks."""

    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()


class Rule(Table, frozen=True):
    name: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]{1,40}\Z")]
    pattern: Annotated[str, Meta(min_length=1, max_length=2000)]
    points: Annotated[float, Meta(ge=-1000, le=1000)]
    where: str = "text"  # or link, attachment, header:NAME


class Limits(Table, frozen=True):
    message_size: Annotated[int, Meta(ge=1024)] = 128 * 1024 * 1024
    scan_time: Positive = 10.0


class Config(Table, frozen=True):
    state_dir: str = "state"
    model: str | None = None
    allow: tuple[str, ...] = ("127.0.0.0/8", "::1")
    trusted_networks: tuple[str, ...] = ()
    forwarders: tuple[str, ...] = ()
    decision: Decision = Decision()
    features: Features = Features()
    training: Training = Training()
    proxy: Proxy = Proxy()
    dns: Dns = Dns()
    authentication: Authentication = Authentication()
    senders: Senders = Senders()
    recipients: dict[str, Senders] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    limits: Limits = Limits()

    @property
    def model_path(self) -> Path:
        return Path(self.model) if self.model else Path(self.state_dir, "model.safetensors")


@functools.lru_cache(maxsize=64)
def parse_address(text: str) -> Address:
    """Read `host:port`, `[::1]:port` or `unix:/path`. Port 0 lets the system choose."""
    if text.startswith("unix:") and len(text) > len("unix:") and text.isprintable():
        return text.removeprefix("unix:")
    host = r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?"
    match = re.fullmatch(rf"(?:\[({host}|[\w:.%]+:[\w.%]*)\]|({host})):(\d{{1,5}})", text, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise MailsiftError(
            f"{text!r} is not an address such as 127.0.0.1:10025, [::1]:10025 or unix:/path"
        )
    return match[1] or match[2], int(match[3])


@functools.lru_cache(maxsize=64)
def parse_networks(texts: tuple[str, ...]) -> tuple[Network, ...]:
    """Read addresses and networks. Postfix's spelling `[::1]/128` is understood too."""
    try:
        return tuple(
            ipaddress.ip_network(re.sub(r"[\[\]]", "", text.strip()), strict=False)
            for text in texts
        )
    except ValueError as error:
        raise MailsiftError(str(error)) from None


def find_config(path: Path | None = None) -> Path | None:
    """The file to read: the one given, $MAILSIFT_CONFIG, or the system's if there is one."""
    if path is not None:
        return path
    if named := os.environ.get("MAILSIFT_CONFIG"):
        return Path(named)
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


def parse_config(data: bytes, path: Path) -> Config:
    """The settings in `data`, which is the content of the file at `path`."""
    try:
        document = tomllib.loads(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
        _tidy(document, Config, "")
        config = _anchored(msgspec.convert(document, Config), path.absolute().parent)
        _check_values(config)
        return replace(config, decision=_with_lower_case_categories(config.decision))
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
        if inner := _table_in(item.type):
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
        if key not in known:
            # A right key under the wrong table is as common as a typing slip.
            elsewhere = [name for name in setting_names() if name.split(".")[-1] == key]
            here = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            nearest = elsewhere[0] if elsewhere else prefix + here[0]
            raise MailsiftError(f"unknown setting {prefix + key!r}; did you mean {nearest!r}?")
        if (inner := _table_in(known[key])) and isinstance(value, dict):
            _tidy(value, inner, f"{prefix}{key}.")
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
        "int": "a whole number",
        "str": "text",
        "str | null": "text",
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

    proxy = config.proxy
    return replace(
        config,
        state_dir=path(config.state_dir),
        model=path(config.model) if config.model else None,
        proxy=replace(proxy, listen=address(proxy.listen), relay=address(proxy.relay)),
    )


def _with_lower_case_categories(decision: Decision) -> Decision:
    costs = {name.strip().lower(): cost for name, cost in decision.miss_cost.items()}
    if len(costs) < len(decision.miss_cost):
        raise MailsiftError("decision.miss_cost: a category is named twice; case does not count")
    return replace(decision, miss_cost=costs)


def _check_values(config: Config) -> None:
    threshold = config.decision.threshold
    if threshold != "auto" and not math.isfinite(threshold):
        raise MailsiftError(f'decision.threshold: expected "auto" or a number, got {threshold}')
    for key, check, value in (
        ("allow", _check_allowed, config.allow),
        ("trusted_networks", parse_networks, config.trusted_networks),
        ("proxy.listen", parse_address, config.proxy.listen),
        ("proxy.relay", functools.partial(check_relay, config.proxy.listen), config.proxy.relay),
    ):
        try:
            check(value)  # type: ignore[arg-type]
        except MailsiftError as error:
            raise MailsiftError(f"{key}: {error}") from None


def _check_allowed(allow: tuple[str, ...]) -> None:
    if not allow:
        raise MailsiftError("the list is empty, so nobody could connect")
    networks = parse_networks(allow)
    ipv4 = ipaddress.collapse_addresses(n for n in networks if n.version == 4)
    ipv6 = list(ipaddress.collapse_addresses(n for n in networks if n.version == 6))
    # No site owns half of IPv4, all global IPv6, or all of IPv4 in its mapped form.
    whole = map(ipaddress.IPv6Network, ("2000::/3", "::ffff:0:0/96"))
    if sum(n.num_addresses for n in ipv4) >= 2**31 or any(
        n.supernet_of(everyone) for everyone in whole for n in ipv6
    ):
        raise MailsiftError("letting everyone in makes an open relay; list your mail servers only")


def check_relay(listen: str, relay: str) -> None:
    """Refuse a next hop that is not an address, or is our own."""
    ours, theirs = parse_address(listen), parse_address(relay)
    loops = ours == theirs
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        if theirs[1] == 0:
            raise MailsiftError("the next hop cannot have port 0")
        for local in ({"localhost", "127.0.0.1", "0.0.0.0"}, {"localhost", "::1", "::"}):
            loops |= ours[1] == theirs[1] and {ours[0].lower(), theirs[0].lower()} <= local
    if loops:
        raise MailsiftError("it is the same as proxy.listen, so mail would go round in a loop")
