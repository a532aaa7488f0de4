"""The shipped files of `integrations/` and `systemd/`, with this installation's values put in.

The files are written for the default addresses, so that each also works as it stands. Where the
settings cannot serve a mail server, MailsiftError says what to add.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..config.file import SYSTEM_CONFIG
from ..config.settings import Address, Config, Learning, Limits, Milter, Proxy, Spamd, parse_address
from ..errors import MailsiftError
from .postfix import QUEUE
from .probes import reachable

ROOT = Path(__file__).parent.parent
READ_ANY = "CAP_DAC_READ_SEARCH"
LESSON_SOCKET = "/run/mailsift/learn.sock"
LMTP_LISTENER = "\n# Only for mailsift between"  # opens the last block of dovecot-*.conf
DEFAULT_LISTEN = {"proxy": Proxy().listen, "milter": Milter().listen, "spamd": Spamd().listen}


class Installation(NamedTuple):
    config: Config
    config_file: Path | None  # absolute, as the other paths
    model_file: Path | None
    executable: Path


class Snippets(NamedTuple):
    files: dict[str, str]  # the text of each, by name
    notes: list[str]  # what else the admin has to do


def _filled(path: str, values: Mapping[str, str]) -> dict[str, str]:
    """One pass, so that a value which looks like another default is left alone."""
    text = (ROOT / path).read_text()
    if values:
        pattern = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        text = re.sub(pattern, lambda match: values[match[0]], text)
    return {Path(path).name: text}


def _address(key: str, text: str) -> Address:
    address = reachable(text)
    if isinstance(address, str) and not re.fullmatch(r"[\w/.+@-]+", address):
        raise MailsiftError(f"{key}: choose a socket path without spaces or special characters")
    if address[-1] == 0:
        raise MailsiftError(f"{key}: a mail server needs a fixed port, not 0")
    return address


def _listener(config: Config, name: str) -> Address:
    if name not in config.listeners:
        lines = f'[{name}] with listen = "{DEFAULT_LISTEN[name]}"'
        if name == "proxy":
            lines += " and enabled = true"
        elif "proxy" in config.listeners:
            lines += " (and [proxy], if that is to stay on)"
        raise MailsiftError(f"the {name} listener is off: add {lines} to the settings, and restart")
    return _address(f"{name}.listen", config.listeners[name])


def _host_port(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _for_postfix(address: Address, tcp_prefix: str, notes: list[str], chrooted: bool = True) -> str:
    if isinstance(address, tuple):
        return tcp_prefix + _host_port(address)
    notes.append("Let Postfix open the socket: adduser postfix mailsift, then restart Postfix.")
    if chrooted and not address.startswith(QUEUE):
        notes.append(
            f"Debian runs smtpd in a chroot, where it cannot see {address}. Listen on a port or "
            f"below {QUEUE}, or run: postconf -F smtp/inet/chroot=n"
        )
    # Postfix works in the queue directory, so a relative path holds with and without the chroot.
    return "unix:" + address.removeprefix(QUEUE)


def postfix(site: Installation) -> Snippets:
    config = site.config
    notes: list[str] = []
    if "milter" in config.listeners or "proxy" not in config.listeners:
        milter = _for_postfix(_listener(config, "milter"), "inet:", notes)
        values = {f"inet:{Milter().listen}": milter}
        if config.actions.shadow and not config.delivery:  # a trial must not hold up mail
            values["default_action=tempfail }"] = "default_action=accept }"
            values["senders retry: mail let past would keep its sender's own verdict"] = (
                "mail passes. Run this again when you leave shadow mode"
            )
        if config.delivery:
            notes.append("For the delivery stage, also follow `mailsift setup dovecot`.")
        return Snippets(_filled("integrations/postfix/milter.sh", values), notes)
    if config.proxy.relay_protocol == "lmtp":
        return _postfix_lmtp(config)
    listen, relay = _listener(config, "proxy"), _address("proxy.relay", config.proxy.relay)
    if isinstance(relay, str):
        raise MailsiftError(
            "proxy.relay: Postfix takes mail back on a port, such as 127.0.0.1:10026"
        )
    values = {Proxy().relay: _host_port(relay)}
    values[f"size_limit={Limits().message_size}"] = f"size_limit={config.limits.message_size}"
    if relay[0] == "::1":
        values["127.0.0.0/8"] = "[::1]/128"
    elif not relay[0].startswith(("127.", "localhost")):
        notes.append("Replace 127.0.0.0/8 by the address that mailsift connects from.")
    if config.proxy.before_queue:
        values[Proxy().listen] = _for_postfix(listen, "", notes)
        return Snippets(_filled("integrations/postfix/before-queue.cf", values), notes)
    if isinstance(listen, str):
        raise MailsiftError("proxy.listen: content_filter needs a port, such as 127.0.0.1:10025")
    values["[127.0.0.1]:10025"] = "[{}]:{}".format(*listen)
    if "outgoing" in config.listeners:
        notes.append(_outgoing_note(config))
    return Snippets(_filled("integrations/postfix/after-queue.cf", values), notes)


def _outgoing_note(config: Config) -> str:
    listen = _listener(config, "outgoing")
    if isinstance(listen, str):
        raise MailsiftError("outgoing.listen: content_filter needs a port, such as 127.0.0.1:10027")
    values = {"[127.0.0.1]:10027": "[{}]:{}".format(*listen)}
    (text,) = _filled("integrations/postfix/outgoing.sh", values).values()
    return "To watch outgoing mail, also run: " + " && ".join(re.findall("(?m)^post.*", text))


def outgoing_milter(site: Installation) -> Snippets:
    milter = _for_postfix(_listener(site.config, "milter"), "inet:", [])
    values = {f"inet:{Milter().listen}": milter}
    if not site.config.signing.keys:  # there is nothing to hold users' mail up for
        values["default_action=tempfail"] = "default_action=accept"
    return Snippets(_filled("integrations/postfix/outgoing-milter.sh", values), [])


def _postfix_lmtp(config: Config) -> Snippets:
    notes: list[str] = []
    stage = _listener(config, "delivery" if config.delivery else "proxy")
    listen = _for_postfix(stage, "inet:", notes, chrooted=False)
    files = _filled("integrations/dovecot/postfix-lmtp.cf", {f"inet:{Proxy().listen}": listen})
    if config.delivery:  # it makes the copies itself, and then reads each message only once
        files = {
            name: re.sub(r"#.*(?:_recipient_limit|The limit).*\n", "", text)
            for name, text in files.items()
        }
    return Snippets(files, notes)


def spool_command(config: Config, user: str = "mailsift") -> str:
    """The group may add files, but cannot list them or remove another's."""
    group = config.learning.socket_group or user
    return f"install -d -m 3730 -o {user} -g {group} {shlex.quote(config.learning.spool)}"


def _dovecot_lessons(site: Installation) -> Snippets:
    learning = site.config.learning
    notes = []
    if not learning.socket:
        notes.append(
            f'For moves to teach, add [learning] with socket = "{LESSON_SOCKET}" to the settings,'
            " and restart."
        )
    group = learning.socket_group or "mailsift"
    notes.append(f"So that no move is lost, run: {spool_command(site.config)}")
    values = {
        Learning().spool: shlex.quote(learning.spool),
        "/usr/local/bin/mailsift": shlex.quote(str(site.executable)),
        LESSON_SOCKET: shlex.quote(learning.socket or LESSON_SOCKET),
        "$mail_access_groups mailsift": f"$mail_access_groups {group}",
        "mail_access_groups = mailsift": f"mail_access_groups = {group}",
    }
    files: dict[str, str] = {}
    for name in ("mailsift-learn.sieve", "mailsift-learn", "learn-2.3.conf", "learn-2.4.conf"):
        files |= _filled(f"integrations/dovecot/{name}", values)
    return Snippets(files, notes)


def dovecot(site: Installation) -> Snippets:
    """The Sieve rules. If mailsift delivers to Dovecot, also both ends of that route."""
    config = site.config
    files = _filled("integrations/dovecot/mailsift.sieve", {})
    files |= _filled("integrations/dovecot/mailsift-ban.sieve", {})
    notes = ["Install the .conf files of your version only; see dovecot --version."]
    relay = None
    if config.delivery:
        relay = _address("delivery.relay", config.delivery.relay)
    elif "proxy" in config.listeners and config.proxy.relay_protocol == "lmtp":
        relay = _address("proxy.relay", config.proxy.relay)
    if relay:
        lmtp = _postfix_lmtp(config)
        files |= lmtp.files
        notes += lmtp.notes
    else:
        notes.append(
            "So that each user gets their own verdict, also by an alias, put [milter] and "
            "[delivery] in the settings, restart, and run this again."
        )
    values = {}
    if isinstance(relay, tuple):
        values = {"= 127.0.0.1": f"= {relay[0]}", "port = 24": f"port = {relay[1]}"}
    elif relay:
        notes.append(f"Dovecot needs an LMTP unix_listener {relay} that mailsift may write to.")
    for version in ("2.3", "2.4"):
        for name, text in _filled(f"integrations/dovecot/dovecot-{version}.conf", values).items():
            files[name] = text if values else text.partition(LMTP_LISTENER)[0]
    lessons = _dovecot_lessons(site)
    return Snippets(files | lessons.files, notes + lessons.notes)


def exim(site: Installation) -> Snippets:
    address = _listener(site.config, "spamd")
    notes = []
    if isinstance(address, str):
        notes.append("Let Exim open the socket: adduser Debian-exim mailsift, then restart Exim.")
    else:  # a colon separates the items of Exim's lists, unless it is doubled
        address = f"{address[0].replace(':', '::')} {address[1]}"
    main = _filled("integrations/exim/main.conf", {"127.0.0.1 783": address})
    trial = {"mailsift = defer": "mailsift = shadow"} if site.config.actions.shadow else {}
    return Snippets(main | _filled("integrations/exim/acl.conf", trial), notes)


def _unit_word(path: Path) -> str:
    """One argument of a command line in a unit (systemd.service(5), "Command lines")."""
    if not str(path).isprintable():
        raise MailsiftError(f"{str(path)!r} cannot be written into a unit")
    word = re.sub(r'(["\\])', r"\\\1", str(path)).replace("%", "%%")
    return word if re.fullmatch(r"[\w/.+@-]+", word) else f'"{word}"'


def _socket_unit(config: Config, name: str) -> dict[str, str]:
    _listener(config, name)
    address = parse_address(config.listeners[name])
    if isinstance(address, str):
        stream = f"{address}\nSocketUser=mailsift\nSocketGroup=mailsift\nSocketMode=0660"
    else:
        host = "127.0.0.1" if address[0] == "localhost" else address[0]
        if not re.fullmatch(r"[\d.]+|.*:.*", host):
            raise MailsiftError(f"{name}.listen: systemd needs an IP address, not {host!r}")
        stream = _host_port((host, address[1]))
    return _filled(f"systemd/mailsift-{name}.socket", {DEFAULT_LISTEN[name]: stream})


_NO_NETWORK = "PrivateNetwork=yes\nIPAddressDeny=any\nRestrictAddressFamilies=AF_UNIX"


def _read_access(mailboxes: tuple[str, ...]) -> dict[str, str]:
    """Mail is written with mode 0600, which shuts out groups and masks every ACL."""
    secrets = "-/etc/shadow -/etc/shadow- -/etc/gshadow -/etc/gshadow- -/etc/ssh -/etc/ssl/private"
    granted = f"CapabilityBoundingSet={READ_ANY}\nAmbientCapabilities={READ_ANY}"
    shown = "".join(f"\nBindReadOnlyPaths={_unit_word(Path(each))}" for each in mailboxes)
    return {
        "CapabilityBoundingSet=": granted,
        # In a user namespace, the capability would not cover other users' files.
        "PrivateUsers=yes": "PrivateUsers=no",
        "ProtectHome=yes": f"ProtectHome=tmpfs{shown}\nInaccessiblePaths={secrets}",
    }


def read_access_drop_in(mailboxes: tuple[str, ...]) -> str:
    """For the shipped mailsift-retrain.service, which upgrades can then go on replacing."""
    return "\n".join(["[Service]", *_read_access(mailboxes).values(), ""])


def _writable(folders: list[Path]) -> dict[str, str]:
    """Opens the sandbox for those folders that the shipped units do not already cover."""
    opened = [Path("/var/lib/mailsift"), Path("/run/mailsift")]
    lines = "ProtectSystem=strict"
    for folder in folders:
        if not any(map(folder.is_relative_to, opened)):
            opened.append(folder)
            lines += f"\nReadWritePaths={_unit_word(folder)}"
    return {"ProtectSystem=strict": lines}


def _socket_folders(config: Config) -> list[Path]:
    """Where the daemon makes Unix sockets itself, since no socket unit does."""
    own = [parse_address(at) for name, at in config.listeners.items() if name not in DEFAULT_LISTEN]
    return [Path(path).parent for path in (*own, config.learning.socket) if isinstance(path, str)]


def systemd(site: Installation) -> Snippets:
    """The service, its user, its sockets, the retraining timer, and settings if there are none."""
    config, state = site.config, Path(site.config.state_dir)
    options = _unit_word(site.config_file or SYSTEM_CONFIG)
    if site.model_file:
        options += f" --model {_unit_word(site.model_file)}"
    # Variables are expanded in arguments only, so only there is a dollar sign doubled.
    values = {
        "/usr/local/bin/mailsift": _unit_word(site.executable),
        str(SYSTEM_CONFIG): options.replace("$", "$$"),
    }
    # A model is replaced by renaming, so it takes the whole folder, and that of a link's target.
    model = site.model_file or config.model_path
    data = [state, model.parent, model.resolve().parent] if site.config_file else []
    if config.learning.spool != Learning().spool:
        values[f"-{Learning().spool}"] = _unit_word(Path(f"-{config.learning.spool}"))
    group = config.learning.socket_group
    if group and group != "mailsift":
        # PrivateUsers= maps the main group alone, so only that one can be given a file.
        values["Group=mailsift"] = f"Group={group}\nSupplementaryGroups=mailsift"
    reach = (
        {_NO_NETWORK: "RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX"} if config.store else {}
    )
    if mailboxes := config.training.mailboxes:
        reach |= _read_access(mailboxes)
    agent = _filled("systemd/mailsift-recall.service", values) if config.recall else {}
    digest = _filled("systemd/mailsift-digest.service", values | _writable(data[:1]))
    retrain = _filled("systemd/mailsift-retrain.service", values | reach | _writable(data))
    # The daemon writes a model only when it takes one from a shared store.
    values |= _writable((data if config.store else data[:1]) + _socket_folders(config))
    if group:
        values["~@privileged @resources"] = "~@privileged @resources\nSystemCallFilter=@chown"
    files = _filled("systemd/mailsift.service", values)
    files |= _filled("systemd/mailsift-retrain.timer", {}) | agent
    for name in config.listeners:
        if name in DEFAULT_LISTEN:
            files |= _socket_unit(config, name)
    notes = [
        "The units go into /etc/systemd/system. Once the user exists, run: "
        f"systemctl daemon-reload && systemctl enable --now {' '.join(reversed(files))}"
    ]
    if mailboxes:
        notes.append(
            f"To read {', '.join(mailboxes)}, mailsift-retrain.service has {READ_ANY}: it may read "
            "any file that the unit does not hide, and change none. The daemon has no such right."
        )
    files |= digest | _filled("systemd/mailsift-digest.timer", {})
    files |= retrain | _filled("systemd/mailsift.sysusers", {})
    needed = [site.executable.resolve()]
    if site.config_file:
        needed += [site.config_file, state, config.model_path]
    else:
        files |= _filled("systemd/mailsift.toml", {})
    hidden = ("/home/", "/root/", "/tmp/", "/var/tmp/")  # by ProtectHome= and PrivateTmp=
    if unseen := [str(path) for path in needed if str(path).startswith(hidden)]:
        notes.append(f"The service cannot see home or temporary folders: move {', '.join(unseen)}")
    return Snippets(files, notes)
