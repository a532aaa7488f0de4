"""How this host's Dovecot is configured, as `doveconf` and `doveadm` tell it."""

import functools
import json
import re
from pathlib import Path

from ..errors import MailsiftError
from ..sources.doveadm import everyone
from .programs import output_of, run


class Dovecot:
    def __init__(self) -> None:
        text = run("doveconf", "-n")
        heading = re.match(r"# (\d+\.\d+)[^:]*: (.*)", text)
        self.version, self.file = (heading[1], Path(heading[2])) if heading else ("", Path())
        # Those that are not the default, by names such as "protocol imap/mail_plugins".
        self.settings: dict[str, str] = {}
        blocks: list[str] = []
        for line in map(str.strip, text.splitlines()):
            if line == "}":
                blocks.pop()
            elif " =" in line:
                name, _, value = line.partition(" =")
                self.settings["/".join([*blocks, name])] = value.strip().strip('"')
            elif line.endswith("{"):
                blocks.append(line[:-1].strip().replace('"', ""))

    @classmethod
    def found(cls) -> "Dovecot | None":
        return cls() if output_of("doveconf", "-n") else None

    def sieve(self, name: str) -> str:
        return self.settings.get(f"plugin/{name}", self.settings.get(name, ""))

    def mentions(self, text: str) -> bool:
        return any(text in value for value in self.settings.values())

    @property
    def junk(self) -> tuple[str, str]:
        """The namespace of the spam folder, and its name in there."""
        for key, value in self.settings.items():
            found = re.fullmatch(r"namespace (\S+)/mailbox (.*)/special_use", key)
            if found and "\\Junk" in value:
                return found[1], found[2]
        inboxes = (re.fullmatch(r"namespace (\S+)/inbox", key) for key in self.settings)
        return next((found[1] for found in inboxes if found), ""), "Junk"

    @property
    def junk_folder(self) -> str:
        namespace, name = self.junk
        return self.settings.get(f"namespace {namespace}/prefix", "") + name

    @property
    def lmtp_ports(self) -> set[str]:
        """Those that the admin has opened."""
        pattern = "service lmtp/inet_listener (?!mailsift/).*/port"
        return {port for key, port in self.settings.items() if re.fullmatch(pattern, key)}

    @functools.cached_property
    def users(self) -> list[str]:
        """Empty if its user database cannot list them."""
        try:
            return everyone()
        except MailsiftError:
            return []

    def folders_of(self, user: str) -> list[Path]:
        """Where that user's Maildir or mboxes are. Other formats give nothing."""
        rows = json.loads(output_of("doveadm", "-f", "json", "user", user) or "[]")
        fields = {row["field"]: row["value"] for row in rows}
        if "mail" in fields:
            driver, path, *options = f"{fields['mail']}:".split(":")
            inbox = next((each[6:] for each in options if each.startswith("INBOX=")), "")
        else:
            driver = fields.get("mail_driver", self.settings.get("mail_driver", ""))
            path, inbox = fields.get("mail_path", ""), self.settings.get("mail_inbox_path", "")
        folders = [Path(re.sub("^~", lambda _: fields.get("home", "~"), path))]
        if driver == "mbox" and inbox and "%" not in str(Path(inbox).parent):
            folders.append(Path(inbox).parent)
        return [each for each in folders if each.is_absolute() and driver in ("maildir", "mbox")]
