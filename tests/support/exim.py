"""Debian's Exim, as .ci/unpack-exim leaves it."""

import os
import re
import subprocess

from tests.support import needs

UNPACKED = needs.ROOT / "build" / "exim"
SNIPPETS = needs.ROOT / "integrations" / "exim"
DEFERRED = b"451 4.3.2 mailsift cannot scan"
REFUSED = b"550 5.7.1 This message was refused as spam"
# Mail is only queued, and nothing is looked up: there is no router, and no host_lookup.
CONFIG = """\
primary_hostname = mx.example.org
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
keep_environment =
tls_advertise_hosts =
queue_only
acl_smtp_rcpt = accept
acl_smtp_data = data
{main}
begin acl
data:
.include {snippets}/acl.conf
  accept
"""


class Exim:
    def __init__(self, folder):
        self.folder = folder
        (folder / "spool").mkdir()
        os.chown(folder / "spool", 65534, 65534)
        folder.chmod(0o755)
        (folder / "passwd").write_text(
            "root:x:0:0::/:/bin/sh\nDebian-exim:x:65534:65534::/:/bin/false\n"
        )
        (folder / "group").write_text("root:x:0:\nDebian-exim:x:65534:\n")

    def run(self, *arguments, stdin=b""):
        libraries = [UNPACKED / "usr/lib", *UNPACKED.glob("**/lib/*-linux-*")]
        environment = {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": self.folder / "passwd",
            "NSS_WRAPPER_GROUP": self.folder / "group",
        }
        command = [UNPACKED / "usr/sbin/exim4", "-C", self.folder / "exim.conf", *arguments]
        result = subprocess.run(
            command, input=stdin, env=environment, capture_output=True, timeout=60
        )
        assert result.returncode == 0, result
        return result.stdout

    def receive(self, address, message, *options, sender="ann@deals.example"):
        """The message as Exim queues it, or its refusal, after an SMTP session from 203.0.113.9."""
        main = (SNIPPETS / "main.conf").read_text()
        where = address if isinstance(address, str) else "{} {}".format(*address)
        assert "127.0.0.1 783" in main
        main = main.replace("127.0.0.1 783", where)
        text = CONFIG.format(folder=self.folder, main=main, snippets=SNIPPETS)
        (self.folder / "exim.conf").write_text(text)
        (self.folder / "exim.conf").chmod(0o644)
        session = (
            f"EHLO out.deals.example\nMAIL FROM:<{sender}>\n"
            "RCPT TO:<me@example.org>\nRCPT TO:<you@example.org>\nDATA\n"
        ).encode()
        session = (session + message + b".\nQUIT\n").replace(b"\n", b"\r\n")
        client = ("-oMa", "203.0.113.9", "-oMs", "out.deals.example")
        replies = self.run("-bs", *client, *options, stdin=session)
        queued = re.search(rb"250 OK id=(\S+)", replies)
        for reply in (REFUSED, DEFERRED):
            if reply in replies and not queued:
                return reply
        assert queued, replies
        return self.run("-Mvc", queued[1])
