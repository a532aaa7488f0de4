"""The checks of `mailsift doctor`. They change nothing, and each fault comes with its remedy.

No mail is delivered unless a recipient is named. A DNS list goes by its public name, never by
its zone, which may hold a key.
"""

import contextlib
import errno
import os
import pwd
import re
import shlex
import socket
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..config.file import find_config, load_config, with_model
from ..config.settings import Config
from ..errors import MailsiftError
from ..model.file import load_model
from ..pipeline import Pipeline, open_model
from ..service.listeners import ENTRANCES
from ..store.database import Store, StoreError
from ..store.nodes import all_nodes
from .client_checkup import examine_account, examine_client, is_a_client
from .dovecot import Dovecot
from .finding import Finding
from .neighbours import beside_rspamd
from .postfix import Postfix
from .route_checkup import examine_arrival, examine_dovecot, examine_route, examine_transport
from .server_checkup import (
    PATIENCE,
    examine_delivery,
    examine_dns,
    examine_entrance,
    examine_next_hop,
    examine_postfix_size,
)
from .signing_checkup import examine_signing
from .snippets import READ_ANY, ROOT, spool_command

SERVICE_USER = "mailsift"
FEW_SPAMS = 10  # a model must catch one in so many
SAMPLES, PLAIN_SPAMS = ROOT / "cli/samples", ("2-pharmacy.eml", "4-inheritance.eml")
UNITS = Path("/etc/systemd/system")


def examine(
    config_file: Path | None, model_file: Path | None, user: str | None, recipient: str | None
) -> Iterator[Finding]:
    account = _account(user)
    path = find_config(config_file)
    try:
        config = with_model(load_config(path), model_file)
    except MailsiftError as error:
        yield Finding("config", "failed", str(error), "Correct the file; the other checks need it.")
        return
    yield Finding("config", "ok", str(path or "no file, so the defaults"))
    model = _model(config, model_file)
    if is_a_client(config, path):
        yield model._replace(remedy="") if model.status == "warning" else model
        yield from examine_client(config, path)
        yield from map(examine_account, config.imap.accounts)
        if config.imap.accounts:  # the add-on asks no DNS
            yield from examine_dns(config)
        return
    yield model
    yield from _permissions(config, path, account)
    for folder in config.training.mailboxes:
        yield _mailbox(Path(folder), account)
    if config.store:
        yield _shared_store(config.store, path)
    outgoing = config.outgoing if "outgoing" in config.listeners else None
    own_relay = outgoing.relay if outgoing else None
    if "proxy" in config.listeners or (outgoing and not own_relay):
        lmtp = config.proxy.relay_protocol == "lmtp"
        yield examine_next_hop(config, "proxy", config.proxy.relay, lmtp)
    if own_relay:
        yield examine_next_hop(config, "outgoing", own_relay, lmtp=False)
    if config.delivery:
        yield examine_next_hop(config, "delivery", config.delivery.relay, lmtp=True)
        yield examine_delivery(config, config.delivery.listen)
    if config.learning.socket:
        yield _spool(config, account.pw_name if account else SERVICE_USER)
    if config.recall:
        yield _recall_agent(config.recall.socket)
    if size := examine_postfix_size(config):
        yield size
    if account and os.geteuid() in (0, account.pw_uid):
        yield from examine_signing(config, lambda path: _may(account, "r", path))
    else:
        yield from examine_signing(config)
    yield from beside_rspamd(config)
    yield from examine_dns(config)
    entrances = [name for name in config.listeners if name in ENTRANCES]
    for name in entrances:
        yield examine_entrance(config, name, recipient)
    if not entrances:
        yield Finding("listeners", "failed", "none takes mail", "Add [milter], [spamd] or [proxy].")
    if postfix := Postfix.found():
        yield from examine_route(config, postfix)
        yield from examine_transport(config, postfix)
    if dovecot := Dovecot.found():
        yield from examine_dovecot(config, dovecot)
    if recipient and postfix and "milter" in entrances and "proxy" not in entrances:
        yield examine_arrival(config, recipient)
    elif recipient and "proxy" not in entrances:
        yield Finding("proxy", "skipped", f"it is off, so nothing was sent to {recipient}")


def _model(config: Config, named: Path | None) -> Finding:
    try:
        model = load_model(named) if named else open_model(config)
    except (MailsiftError, OSError) as error:
        remedy = "Make the file readable, restore it, or write a new one with `mailsift train`."
        return Finding("model", "failed", str(error), remedy)
    pipeline = Pipeline(config, model)
    threshold = f"threshold {pipeline.threshold:.2f}"
    if model.starter:
        remedy = "Train on your own mail: mailsift train"
        remedy += "" if config.training.mailboxes else " --mailbox /var/vmail"
        return Finding("model", "warning", f"the starter model, {threshold}", remedy)
    detail = f"{model.ham} ham, {model.spam} spam, {threshold}"
    scores = model.held_out.scores[model.held_out.spam].tolist()
    if len(scores) < FEW_SPAMS:
        scores += [pipeline.judge((SAMPLES / name).read_bytes()).score for name in PLAIN_SPAMS]
    if (caught := sum(score >= pipeline.threshold for score in scores)) < len(scores) / FEW_SPAMS:
        remedy = (
            "Check decision.threshold, and take the spam out of the good mail and train again. "
            "Or go back: mailsift rollback"
        )
        detail += f": it catches {caught} of {len(scores)} spams that it was not fitted to"
        return Finding("model", "failed", detail, remedy)
    return Finding("model", "ok", detail)


def _shared_store(url: str, file: Path | None) -> Finding:
    try:
        with Store(url, deadline=PATIENCE) as store:
            heard = [node.name for node in all_nodes(store) if not node.silent]
    except StoreError as error:
        remedy = "Start the database, or correct `store`, which must lead to the primary server."
        return Finding("store", "failed", str(error), remedy)
    if file and file.stat().st_mode & stat.S_IROTH and re.search(r"//[^/@]*:.*@|password=", url):
        remedy = f"chgrp {SERVICE_USER} {file}; chmod 640 {file}"
        return Finding("store", "warning", "every user can read its password", remedy)
    return Finding("store", "ok", f"{store.name}, with nodes: {', '.join(heard) or 'none'}")


def _account(user: str | None) -> pwd.struct_passwd | None:
    """The service's user, or None if nobody was named and the usual one does not exist."""
    try:
        return pwd.getpwnam(user or SERVICE_USER)
    except KeyError:
        if user:
            raise MailsiftError(f"--user: there is no user {user!r}") from None
        return None


def _may(account: pwd.struct_passwd, modes: str, path: Path) -> bool:
    """Ask the kernel as that user, so that ACLs and the folders above count."""
    if account.pw_uid == os.geteuid():
        flags = {"r": os.R_OK, "w": os.W_OK, "x": os.X_OK}
        return os.access(path, sum(flags[mode] for mode in modes))
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return not any(
        subprocess.call(
            ["test", f"-{mode}", path], user=account.pw_uid, group=groups[0], extra_groups=groups
        )
        for mode in modes
    )


def _permissions(
    config: Config, file: Path | None, account: pwd.struct_passwd | None
) -> Iterator[Finding]:
    if account is None:
        remedy = "Create it (see `mailsift setup systemd`), or name the service's user with --user."
        yield Finding("permissions", "warning", f"there is no user {SERVICE_USER}", remedy)
        return
    name, state, model = account.pw_name, Path(config.state_dir), config.model_path
    if os.geteuid() not in (0, account.pw_uid):
        yield Finding("permissions", "skipped", f"cannot act as {name}", "Run doctor as root.")
        return
    faults = []

    def fault(detail: str, command: str, *paths: Path) -> None:
        remedy = f"{command} {shlex.join(map(str, paths))}"
        if "cannot" in detail:
            remedy += f", and let {name} enter the folders above"
        faults.append(Finding("permissions", "failed", f"{name} {detail} {paths[0]}", remedy))

    if not (os.path.isdir(state) and _may(account, "rwx", state)):
        fault("cannot write in", f"install -d -m 750 -o {name} -g {account.pw_gid}", state)
    if os.path.exists(model) and not _may(account, "r", model):
        fault("cannot read", f"chown {name}", model)
    if file is not None:
        file = file.resolve()
        if not _may(account, "r", file):
            fault(
                "cannot read", f"chgrp {account.pw_gid} {shlex.quote(str(file))} && chmod g+r", file
            )
        # Who may write in the folder may replace the file, unless the folder is sticky.
        sticky = file.parent.stat().st_mode & 0o1000
        for path in (file,) if sticky else (file, file.parent):
            if _may(account, "w", path):
                command = f"chown root {shlex.quote(str(path))} && chmod go-w"
                fault("could change its own settings through", command, path)
    yield from faults or [Finding("permissions", "ok", f"right for the user {name}")]


def _mailbox(folder: Path, account: pwd.struct_passwd | None) -> Finding:
    """Whether the nightly run can read it: by its unit, or as the service's user."""
    if account is None or os.geteuid() not in (0, account.pw_uid):
        remedy = "Run doctor as root, and name the service's user with --user."
        return Finding("mailboxes", "skipped", f"cannot tell who may read {folder}", remedy)
    with contextlib.suppress(PermissionError):
        if not folder.is_dir():
            return Finding("mailboxes", "failed", f"no folder {folder}", "Correct the setting.")
    units = UNITS.glob("mailsift-retrain.service"), UNITS.glob("mailsift-retrain.service.d/*.conf")
    unit = "\n".join(file.read_text() for files in units for file in files)
    hidden = "ProtectHome=" in unit and folder.is_relative_to("/home") and str(folder) not in unit
    if not hidden:
        if re.search(f"(?m)^AmbientCapabilities=.*{READ_ANY}", unit):
            return Finding("mailboxes", "ok", f"mailsift-retrain.service may read {folder}")
        # One message stands for all, since one server wrote them.
        first = next(folder.glob("**/cur/*"), folder)
        if _may(account, "rx", folder) and _may(account, "r", first):
            return Finding("mailboxes", "ok", f"{account.pw_name} may read {folder}")
    remedy = f"mailsift setup systemd --write {UNITS} --force && systemctl daemon-reload"
    return Finding("mailboxes", "failed", f"the nightly run cannot read {folder}", remedy)


def _recall_agent(path: str) -> Finding:
    with socket.socket(socket.AF_UNIX) as sock:
        if error := sock.connect_ex(path):
            if error == errno.EACCES:
                return Finding("recall", "skipped", f"only root may try {path}")
            remedy = "systemctl enable --now mailsift-recall"
            return Finding("recall", "failed", f"no agent answers on {path}", remedy)
    return Finding("recall", "ok", f"the agent answers on {path}")


def _spool(config: Config, user: str) -> Finding:
    folder, remedy = Path(config.learning.spool), spool_command(config, user)
    if not os.path.isdir(folder):
        detail = f"without {folder}, moves are lost while mailsift is down"
        return Finding("spool", "warning", detail, remedy)
    if stat.S_IMODE(folder.stat().st_mode) != 0o3730:
        return Finding("spool", "warning", f"{folder} should have the mode 3730", remedy)
    return Finding("spool", "ok", f"{folder} keeps moves while mailsift is down")
