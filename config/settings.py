"""Typed settings, and the spelling of their values. `file` reads and checks the file."""

import contextlib
import functools
import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ..errors import MailsiftError

Address = tuple[str, int] | str  # host and port, or the path of a Unix socket
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Score = Annotated[float, Meta(ge=-1000, le=10_000)]
Action = Literal["reject", "junk", "accept"]
Conditions = dict[str, str | tuple[str, ...]]  # by place; any of a place's values may match

LISTENERS = (
    "proxy",
    "milter",
    "delivery",
    "spamd",
    "rspamd",
    "outgoing",
    "metrics",
    "web",
    "portal",
)


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One table of the file."""


class Decision(Table, frozen=True):
    threshold: Literal["auto"] | float = "auto"
    false_positive_cost: Positive = 9.0
    miss_cost: dict[str, Positive] = field(default_factory=lambda: {"adult": 10.0})
    spam_share: Annotated[float, Meta(ge=0.001, le=0.999)] | None = None  # in live mail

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
    dns: bool = True
    stemming: bool = False
    case: bool = False
    word_pairs: bool = True
    char_ngrams: bool = True
    polynomial: bool = True
    vocabulary: Annotated[int, Meta(ge=0, le=50_000)] = 0


class Training(Table, frozen=True):
    learner: Literal["svm", "logistic"] = "svm"
    regularisation: Positive = 1.0
    mailboxes: tuple[str, ...] = ()  # sorted mail, which `retrain` follows


class Proxy(Table, frozen=True):
    enabled: bool = True  # false if the file has no such table, but has another listener's
    listen: str = "127.0.0.1:10025"
    relay: str = "127.0.0.1:10026"
    timeout: Positive = 60.0  # seconds for each reply of the next hop
    relay_protocol: Literal["smtp", "lmtp"] = "smtp"
    before_queue: bool = False  # the sender is still connected, so that we may reject


class Milter(Table, frozen=True):
    listen: str = "127.0.0.1:11332"


class Delivery(Table, frozen=True):
    listen: str = "127.0.0.1:10028"
    relay: str = "127.0.0.1:24"  # Dovecot's LMTP


class Spamd(Table, frozen=True):
    listen: str = "127.0.0.1:783"


class Rspamd(Table, frozen=True):
    listen: str = "127.0.0.1:11333"
    password: str | None = None  # for lessons and for signing
    password_file: str | None = None


class Metrics(Table, frozen=True):
    listen: str = "127.0.0.1:11335"


class Outgoing(Table, frozen=True):
    enabled: bool = True  # false if the table only sets a limit, and the proxy is off
    listen: str = "127.0.0.1:10027"
    relay: str | None = None  # proxy.relay
    spam_limit: Annotated[int, Meta(ge=1)] | None = None  # of one user, in an hour


class Web(Table, frozen=True):
    listen: str = "127.0.0.1:11334"
    hosts: tuple[str, ...] = ()  # further names under which it is reached


class Portal(Table, frozen=True):
    listen: str = "127.0.0.1:11336"
    url: str | None = None  # as users reach it


class Digest(Table, frozen=True):
    every: Literal["daily", "weekly", "never"] = "daily"  # for those who have not chosen
    language: str = "en"
    translations: str | None = None  # a folder


class Learning(Table, frozen=True):
    socket: str | None = None  # a path
    socket_group: str | None = None
    spool: str = "/var/spool/mailsift"  # read if `socket` is set
    tell: bool = False
    honeypots: tuple[str, ...] = ()
    correspondents: bool = True
    refit_minutes: Annotated[float, Meta(ge=0, le=1440)] = 10.0  # after a lesson; 0 for never
    journal_days: Annotated[int, Meta(ge=0, le=3650)] = 30


class Recall(Table, frozen=True):
    days: Annotated[float, Meta(gt=0, le=365)] = 7.0  # how far back copies are looked for
    junk: Annotated[str, Meta(pattern=r"\A[^\x00-\x1f*?%]{1,200}\Z")] = "Junk"
    socket: str = "/run/mailsift-recall/agent.sock"
    doveadm: Annotated[tuple[str, ...], Meta(min_length=1)] = ("doveadm",)


class Alerts(Table, frozen=True):
    to: str | tuple[str, ...] = ()

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(map(str.strip, (self.to,) if isinstance(self.to, str) else self.to))


class Sending(Table, frozen=True):
    relay: str = "127.0.0.1:25"
    sender: str | None = None  # postmaster at the recipient's domain


class Log(Table, frozen=True):
    format: Literal["plain", "json"] = "plain"


class Actions(Table, frozen=True):
    reject: Score | None = None
    subject_tag: Annotated[str, Meta(pattern=r"\A[ -~]{0,40}\Z")] = ""
    shadow: bool = False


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

    @property
    def own_id(self) -> str:
        return (self.id or _default_id()).lower().rstrip(".")

    @property
    def believed_ids(self) -> tuple[str, ...]:
        return tuple(name.lower().rstrip(".") for name in self.trusted_ids)


class SigningKey(Table, frozen=True):
    domain: str
    selector: str
    file: str
    secret: str = ""  # no setting: the daemon puts the file's key here, if it can read it

    @property
    def record_name(self) -> str:
        return f"{self.selector}._domainkey.{self.domain}"

    def __repr__(self) -> str:
        return f"<the key of {self.record_name}>"


class Signing(Table, frozen=True):
    keys: tuple[SigningKey, ...] = ()
    logins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by the domain they may use
    networks: tuple[str, ...] = ()  # whose mail is ours without a login
    sendmail: bool = False  # whether what programs hand to Postfix's sendmail is ours


class Senders(Table, frozen=True):
    """Addresses, domains and networks. Once loaded, each has the spelling that `lists` gives it."""

    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    allow_unverified: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()


class Recipient(Senders, frozen=True):
    """What is not set here is the domain's, or else the site's."""

    threshold: Score | None = None
    false_positive_cost: Positive | None = None
    reject: Score | bool | None = None
    filter: bool | None = None


class Protected(Table, frozen=True):
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with their real addresses
    domains: tuple[str, ...] = ()


class Rule(Table, frozen=True):
    name: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]{1,40}\Z")]
    pattern: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    points: Annotated[float, Meta(ge=-1000, le=1000)] | None = None
    where: str = "text"  # with `pattern`, the short form of one condition
    action: Action | None = None
    when: Conditions = field(default_factory=dict)
    unless: Conditions = field(default_factory=dict)


class Limits(Table, frozen=True):
    message_size: Annotated[int, Meta(ge=1024)] = 128 * 1024 * 1024
    scan_time: Positive = 10.0
    connections: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000  # for each worker
    buffered_bytes: Annotated[int, Meta(ge=1024)] = 256 * 1024 * 1024  # for each worker


class Account(Table, frozen=True):
    host: Annotated[str, Meta(pattern=r"\A(?:(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F:]+)\Z")]
    user: Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]+\Z")]
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # 993, or 143 without implicit TLS
    security: Literal["tls", "starttls"] = "tls"
    ca_file: str | None = None  # the system's authorities
    auth: Literal["password", "oauth2"] = "password"
    secret_command: str | None = None
    secret_credential: Annotated[str, Meta(pattern=r"\A\w[\w.@-]*\Z")] | None = None
    junk: str | None = None  # found by its special-use flag or its name

    @property
    def name(self) -> str:
        return f"{self.user} at {self.host}"


class Imap(Table, frozen=True):
    accounts: tuple[Account, ...] = ()
    poll: Annotated[float, Meta(ge=0.1, le=1500)] = 15.0  # seconds; IDLE ends at 29 minutes


class Config(Table, frozen=True):
    state_dir: str = "state"
    model: str | None = None
    store: str | None = None  # the URL of a shared store; else a file in the state folder
    node: Annotated[str, Meta(pattern=r"\A[\w.-]{1,253}\Z")] | None = None  # the host's name
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None  # one for each core
    allow: tuple[str, ...] = ("127.0.0.0/8", "::1")
    trusted_networks: tuple[str, ...] = ()
    forwarders: tuple[str, ...] = ()
    decision: Decision = Decision()
    features: Features = Features()
    training: Training = Training()
    proxy: Proxy = Proxy()
    milter: Milter | None = None
    delivery: Delivery | None = None
    spamd: Spamd | None = None
    rspamd: Rspamd | None = None
    metrics: Metrics | None = None
    outgoing: Outgoing | None = None
    web: Web | None = None
    portal: Portal | None = None
    digest: Digest = Digest()
    learning: Learning = Learning()
    recall: Recall | None = None
    alerts: Alerts = Alerts()
    sending: Sending = Sending()
    imap: Imap = Imap()
    log: Log = Log()
    actions: Actions = Actions()
    dns: Dns = Dns()
    authentication: Authentication = Authentication()
    signing: Signing = Signing()
    senders: Senders = Senders()
    recipients: dict[str, Recipient] = field(default_factory=dict)
    protected: Protected = Protected()
    rules: tuple[Rule, ...] = ()
    limits: Limits = Limits()

    @property
    def listeners(self) -> dict[str, str]:
        """The address of each listener that is to start, by the name of its table."""
        tables = {name: getattr(self, name) for name in LISTENERS}
        return {name: t.listen for name, t in tables.items() if t and getattr(t, "enabled", True)}

    @property
    def keeps_traces(self) -> bool:
        """They let a message be corrected on a page."""
        return bool(self.web or self.portal)

    @property
    def model_path(self) -> Path:
        return Path(self.model) if self.model else Path(self.state_dir, "model.safetensors")

    @property
    def store_place(self) -> str:
        return self.store or self.state_dir

    @property
    def node_name(self) -> str:
        """Empty on a single machine."""
        return (self.node or os.uname().nodename) if self.store else ""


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


@functools.cache
def _default_id() -> str:
    # Not the bare host name, under which OpenDKIM and its kin write their own results.
    return f"mailsift.{os.uname().nodename}"


def parse_sender(text: str) -> str | Network:
    """An entry of an allow or block list: a network, or a lower-case address or domain."""
    entry = text.strip().lower().removeprefix("*").removeprefix("@").strip(".")
    if "@" not in entry and re.search(r"[:/]|\.\d+$", entry):
        return parse_networks((entry,))[0]
    if not re.fullmatch(r"(?:[^\s@<>*,;]+@)?[\w-]{1,63}(?:\.[\w-]{1,63})*", entry):
        raise MailsiftError(f"{text!r} is not an address, a domain or a network")
    local, at, domain = entry.rpartition("@")
    try:
        return local + at + domain.encode("idna").decode()
    except UnicodeError:
        raise MailsiftError(f"{text!r} has no valid domain") from None


@functools.lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> Any:
    """A rule's pattern for RE2, to be matched against UTF-8 in any letter case."""
    import re2

    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise MailsiftError(f"{pattern!r} is no RE2 pattern: {cause}") from None


def parse_resolver(text: str) -> tuple[str, int]:
    """An IP address, with port 53 unless it names another."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(text.strip("[]"))), 53
    with contextlib.suppress(ValueError, MailsiftError):
        if isinstance(address := parse_address(text), tuple) and address[1]:
            return str(ipaddress.ip_address(address[0])), address[1]
    raise MailsiftError(f"{text!r} is not an IP address such as 127.0.0.1 or [::1]:5353")


def parse_zone(text: str) -> str:
    """The zone in its plain form. The error does not quote it, since it may hold a key."""
    zone = text.strip().lower().removesuffix(".")
    form = r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)+[a-z][a-z0-9-]{1,62}"
    if len(zone) > 189 or not re.fullmatch(form, zone):  # an IPv6 address takes 64 of 253 more
        raise MailsiftError("a DNS list must be given by its zone alone, such as zen.spamhaus.org")
    return zone
