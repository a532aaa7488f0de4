"""`doctor`'s checks of DKIM signing: that each key can be read, and is the one in DNS."""

import asyncio
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from ..config.settings import Config, Dns, SigningKey
from ..config.signing import read_key
from ..errors import MailsiftError
from ..lookups.auth.dkim_keys import Records, choose_key
from ..lookups.auth.dkim_syntax import Invalid, items, parse_tags
from ..lookups.errors import LookupFailed
from ..lookups.resolver import Lookups, Resolver
from ..milter.signing import zone_line
from .finding import Finding

CHECK = "signing"


def examine_signing(
    config: Config, service_may_read: Callable[[Path], bool] = lambda _: True
) -> Iterator[Finding]:
    """Nothing, if there are no keys."""
    if config.signing.keys and not config.listeners.keys() & {"milter", "outgoing"}:
        if not config.rspamd:
            yield Finding(CHECK, "failed", "no listener signs mail", "Add [milter] or [outgoing].")
        elif not (config.rspamd.password or config.rspamd.password_file):
            remedy = "Set rspamd.password_file, and give the password to the mail server."
            yield Finding(CHECK, "failed", "[rspamd] signs only with a password", remedy)
    for key in config.signing.keys:
        yield _examine_key(key, config.dns, service_may_read)
        path = Path(key.file)
        if service_may_read(path) and _is_public(path):
            remedy = f"chmod o-rwx {shlex.quote(key.file)}"
            yield Finding(CHECK, "warning", f"{path} is readable by everyone", remedy)


def _is_public(path: Path) -> bool:
    try:
        return bool(path.stat().st_mode & 0o004)
    except OSError:  # which has its own finding
        return False


def _examine_key(key: SigningKey, dns: Dns, service_may_read: Callable[[Path], bool]) -> Finding:
    name = key.record_name
    try:
        private = read_key(Path(key.file))
    except MailsiftError as error:
        remedy = "Restore the file or its access rights, or make a key with `mailsift dkim`."
        detail = f"{error}; the outgoing mail of {key.domain} is deferred"
        return Finding(CHECK, "failed", detail, remedy)
    if not service_may_read(Path(key.file)):
        remedy = "Give the file to the service's user, and let that user enter the folders above."
        return Finding(CHECK, "failed", f"the service cannot read {key.file}", remedy)
    if not dns.enabled:
        return Finding(CHECK, "skipped", f"{name}: dns.enabled is false")
    records = asyncio.run(_published(name, dns))
    if records is None:
        return Finding(CHECK, "warning", f"{name}: DNS gave no answer", "Try again later.")
    publish = f"Publish: {zone_line(key, private)}"
    if len(records) != 1:  # with several, the result is undefined (RFC 6376, 3.6.2.2)
        return Finding(CHECK, "failed", f"{name} has {len(records) or 'no'} TXT records", publish)
    try:
        published = choose_key(records)
    except Invalid:
        return Finding(CHECK, "failed", f"{name} holds a revoked or unusable key", publish)
    if published.public != private.public_key():
        return Finding(CHECK, "failed", f"{name} holds another key than {key.file}", publish)
    if "y" in items(parse_tags(records[0]).get("t", "")):
        remedy = "Remove t=y, with which receivers treat your mail as unsigned."
        return Finding(CHECK, "warning", f"{name} is marked as a test", remedy)
    return Finding(CHECK, "ok", f"{name} matches {key.file}")


async def _published(name: str, dns: Dns) -> Records:
    resolver = Resolver(dns.resolver, dns.timeout)
    try:
        return await Lookups(resolver).txt(name)
    except LookupFailed:
        return None
    finally:
        resolver.close()
