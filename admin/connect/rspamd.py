"""Takes over the DKIM keys and the allow and block maps of this host's Rspamd."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...config.lists import is_network, spelled
from ...config.settings import Config, SigningKey
from ...config.signing import checked_key, read_key
from ...errors import MailsiftError
from ..programs import run
from .plan import Plan

DECISIVE = 6.0  # Rspamd's usual score for spam: a map worth less only tips the balance
USUAL_KEYS = "/var/lib/rspamd/dkim/$domain.$selector.key"
OTHER_KEY_SOURCES = ("use_redis", "use_vault", "signing_table", "key_table", "use_http_headers")
OWN_SETTINGS = "/etc/rspamd/*.d/*.conf"
_SENDER_FILTERS = (None, "email", "email:addr", "email:domain", "email:domain:tld")


class Rspamd:
    def __init__(self) -> None:
        self._settings: dict[str, Any] = json.loads(run("rspamadm", "configdump", "--json"))

    def take_keys(self, plan: Plan, config: Config, written: dict[str, Any]) -> bool:
        """Whether all of them can be taken. If not, none is, and Rspamd must go on signing."""
        signing = self._settings.get("dkim_signing", {})
        if signing.get("enabled") is False:
            return True
        try:
            if sources := [name for name in OTHER_KEY_SOURCES if signing.get(name)]:
                raise MailsiftError(f"dkim_signing has {sources[0]}")
            keys = {key.record_name: key for key in map(checked_key, _keys(signing))}
            for key in keys.values():
                read_key(Path(key.file))
        except (MailsiftError, OSError) as error:
            plan.left.append(f"Rspamd goes on signing your mail, since its keys stay: {error}")
            return False
        known, tables = {key.record_name for key in config.signing.keys}, []
        for key in (key for name, key in keys.items() if name not in known):
            copy = Path(config.state_dir, "dkim", f"{key.domain}.{key.selector}.key")
            plan.keys[copy] = Path(key.file)
            tables.append({"domain": key.domain, "selector": key.selector, "file": str(copy)})
            plan.steps.append(f"Sign for {key.domain} with Rspamd's key {key.selector}.")
        if tables:
            own = written.get("signing", {})
            plan.settings["signing.keys"] = [*own.get("keys", ()), *tables]
            if signing.get("allow_username_mismatch"):
                logins = {table["domain"]: ["*"] for table in tables}
                plan.settings["signing.logins"] = logins | own.get("logins", {})
        if tables and signing.get("sign_local", True) and not config.signing.networks:
            plan.settings["signing.sendmail"] = True
            plan.steps.append("Sign what programs hand to sendmail, as Rspamd did.")
            plan.left.append(
                "Rspamd also signed for hosts of local networks, which do not log in. If you have "
                "such hosts, list them in signing.networks."
            )
        return True

    def take_maps(self, plan: Plan, folder: Path, written: dict[str, Any]) -> None:
        lists: dict[str, list[str]] = {}
        for name, rule in self._settings.get("multimap", {}).items():
            if not isinstance(rule, dict) or (rule.get("score") == 0 and "action" not in rule):
                continue  # as those that it ships, which only name what they find
            try:
                allows, lines = _allows(rule), _lines(rule.get("map", ()))
            except (MailsiftError, OSError) as error:
                plan.left.append(f"Rspamd's map {name} is not taken: {error}")
                continue
            for line in lines:
                try:
                    entry = spelled(line.split()[0].lower())
                except MailsiftError as error:
                    plan.left.append(f"An entry of Rspamd's map {name} is not taken: {error}")
                    continue
                allow = "allow" if is_network(entry) else "allow_unverified"
                lists.setdefault(allow if allows else "block", []).append(entry)
        for name, entries in lists.items():
            file, own = folder / f"rspamd-{name}.txt", written.get("senders", {}).get(name, [])
            if f"file:{file.name}" not in own:  # from then on, the file is the admin's
                plan.mailsift[file] = "".join(f"{entry}\n" for entry in entries).encode()
                plan.settings[f"senders.{name}"] = [*own, f"file:{file.name}"]
                plan.steps.append(f"Put {len(entries):,} of Rspamd's entries into senders.{name}.")

    def list_the_rest(self, plan: Plan) -> None:
        files = (Path(name) for name in sorted(glob.glob(OWN_SETTINGS)))
        own = {file.stem for file in files if file.parent.name in ("local.d", "override.d")}
        if rest := sorted(own - {"dkim_signing", "multimap"}):
            plan.left.append(f"These settings of Rspamd are not taken: {', '.join(rest)}.")


def _keys(signing: dict[str, Any]) -> Iterator[SigningKey]:
    selectors, paths = (
        {words[0]: words[-1] for words in map(str.split, _lines(signing.get(name, ())))}
        for name in ("selector_map", "path_map")
    )
    usual, selector = signing.get("path", USUAL_KEYS), signing.get("selector", "dkim")
    named: dict[str, dict[str, Any]] = signing.get("domain", {})
    implied = {*selectors, *paths}
    if signing.get("try_fallback", True):
        pattern = usual.replace("$selector", selector)
        if "$domain" not in pattern and Path(pattern).exists():
            raise MailsiftError(f"{pattern} is for any domain, and we need their names")
        before, _, after = pattern.partition("$domain")
        for file in glob.glob(f"{glob.escape(before)}*{glob.escape(after)}") if after else ():
            implied.add(file[len(before) : -len(after)])
    for domain in sorted({*named, *implied}):
        table = named.get(domain, {})
        for each in table.get("selectors", [table]):
            name = each.get("selector", selectors.get(domain, selector))
            path = each.get("path", paths.get(domain, usual))
            file = path.replace("$domain", domain).replace("$selector", name)
            yield SigningKey(domain, name, file)


def _allows(rule: dict[str, Any]) -> bool:
    """Whether the map allows, or else blocks."""
    kind = f"{rule.get('type')} {rule.get('header', '')}".strip().lower()
    if kind not in ("from", "ip", "header from") or rule.get("filter") not in _SENDER_FILTERS:
        raise MailsiftError("it is not a list of senders or networks; write a rule for it")
    if rule.get("regexp") or rule.get("glob") or rule.get("require_symbols"):
        raise MailsiftError("it has patterns or conditions; write a rule for it")
    action, score = rule.get("action"), float(rule.get("score", 0))
    if action not in ("accept", "reject", "add header") and abs(score) < DECISIVE:
        raise MailsiftError("it neither allows nor blocks; see senders.trusted, or write a rule")
    return action == "accept" if action else score < 0


def _lines(maps: str | list[str] | tuple[()]) -> list[str]:
    lines = []
    for each in [maps] if isinstance(maps, str) else maps:
        path = re.sub(r"^(?:fallback\+)?file://", "", str(each))
        if "://" in path:
            raise MailsiftError("it is not in a file on this machine")
        text = Path(path).read_text("utf-8-sig", "replace") if path.startswith("/") else path
        lines += [line.partition("#")[0].strip() for line in text.splitlines()]
    return [line for line in lines if line]
