"""A private Dovecot on loopback: LMTP, IMAP and Sieve, set up by the shipped snippets."""

import contextlib
import imaplib
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import needs
from tests.support.ports import free_port

SNIPPETS = needs.ROOT / "integrations" / "dovecot"
USERS = ("alice@example.test", "bob@example.test", "carol@example.test")
PASSWORD = "secret"
VERSIONS = ("2.3", "2.4")
_STORAGE_AND_USERS = {
    "2.3": """
mail_location = maildir:~/Maildir
passdb {
  driver = passwd-file
  args = @DIR@/users
}
userdb {
  driver = passwd-file
  args = @DIR@/users
  default_fields = uid=nobody gid=nogroup home=@DIR@/home/%u
}
""",
    "2.4": """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_path = ~/Maildir
mail_home = @DIR@/home/%{user}
mail_uid = nobody
mail_gid = nogroup
passwd_file_path = @DIR@/users
passdb passwd-file {
}
userdb passwd-file {
}
""",
}
_CONFIG = """
base_dir = @DIR@/run
state_dir = @DIR@/state
log_path = @DIR@/dovecot.log
hostname = mail.example.test
postmaster_address = postmaster@example.test
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
auth_failure_delay = 0
mail_fsync = never
namespace inbox {
  inbox = yes
  mailbox Junk {
    auto = subscribe
    special_use = \\Junk
  }
  mailbox Trash {
    auto = subscribe
    special_use = \\Trash
  }
}
service imap-login {
  inet_listener imap {
    port = @IMAP@
  }
  inet_listener imaps {
    port = 0
  }
}
"""


class Dovecot:
    """Runs inside `with`, as root. Mail belongs to `nobody`.

    `extra` is more configuration, and `files` maps names to the text of files to put beside it;
    in both, @DIR@ stands for `folder`. `users` are addresses, or a map from each to its extra
    passwd-file fields, such as "userdb_quota_rule=*:storage=1k".
    """

    def __init__(self, extra="", users=USERS, files=None, version="2.3"):
        self.extra, self.files, self.version = extra, files or {}, version
        self.users = users if isinstance(users, dict) else dict.fromkeys(users, "")

    def __enter__(self):
        needs.root()
        with contextlib.ExitStack() as stack:
            # Not under pytest's own folder, which Dovecot's users may not enter.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dovecot-")))
            self._write_files()
            for script in self.folder.glob("*.sieve"):
                subprocess.run([*self.command("sievec"), script], check=True)
            process = stack.enter_context(subprocess.Popen([*self.command("dovecot"), "-F"]))
            stack.callback(process.terminate)
            deadline = time.monotonic() + 30
            while "starting up" not in self.log():  # logged once it listens
                assert process.poll() is None, self.log()
                assert time.monotonic() < deadline, self.log()
                time.sleep(0.02)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def command(self, name):
        """One of this version's programs, with this configuration."""
        program = [needs.program(name)] if self.version == "2.3" else needs.unpacked(name)
        return [*program, "-c", str(self.config)]

    def log(self):
        return (self.folder / "dovecot.log").read_text()

    def imap(self, user):
        """A client that is logged in."""
        client = imaplib.IMAP4("127.0.0.1", self.imap_port, timeout=20)
        client.login(user, PASSWORD)
        return client

    def messages(self, user, mailbox="INBOX"):
        with self.imap(user) as client:
            status, (count,) = client.select(mailbox, readonly=True)
            assert status == "OK", count
            parts = client.fetch("1:*", "BODY.PEEK[]")[1] if int(count) else []
        return [part[1] for part in parts if isinstance(part, tuple)]

    def _write_files(self):
        self.folder.chmod(0o755)
        (self.folder / "home").mkdir()
        shutil.chown(self.folder / "home", "nobody")
        self.imap_port, self.lmtp_port = free_port(), free_port()
        self.lmtp_address = f"127.0.0.1:{self.lmtp_port}"
        self.config = self.folder / "dovecot.conf"
        shipped = (SNIPPETS / f"dovecot-{self.version}.conf").read_text()
        shipped = shipped.replace("/etc/dovecot", "@DIR@")
        shipped = shipped.replace("port = 24", f"port = {self.lmtp_port}")
        base = _STORAGE_AND_USERS[self.version] + _CONFIG
        files = {
            "dovecot.conf": base.replace("@IMAP@", str(self.imap_port)) + shipped + self.extra,
            "dovecot.log": "",
            "mailsift.sieve": (SNIPPETS / "mailsift.sieve").read_text(),
            "mailsift-ban.sieve": (SNIPPETS / "mailsift-ban.sieve").read_text(),
            "users": "".join(
                f"{user}:{{PLAIN}}{PASSWORD}::::::{fields}\n" for user, fields in self.users.items()
            ),
        }
        for name, text in (files | self.files).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text.replace("@DIR@", str(self.folder)))
            (self.folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
